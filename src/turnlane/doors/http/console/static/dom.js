// Views are functions from state to descriptions of elements, and `patch` makes the page match.
// Strings only ever become text nodes and attribute values, so no text can become markup.

/**
 * @typedef {{tag: string, props: Record<string, any>, children: Child[]}} View
 * @typedef {View | string} Child
 * @typedef {Child | false | null | undefined | Children[]} Children
 */

/** @type {WeakMap<Node, View>} */
const drawn = new WeakMap();

/** @type {(() => void)[]} */
let mounted = [];

// Under the Content-Security-Policy these are the only ways to markup and to a worker's script.
const same = (/** @type {string} */ text) => text;
const rules = { createHTML: same, createScriptURL: same };
/** @type {typeof rules} */
export const trusted = Reflect.get(window, "trustedTypes")?.createPolicy("console", rules) ?? rules;

/**
 * Describes an element, such as `h("button.primary", { onclick }, "Send")`.
 *
 * Props are attributes, except: `key` (its identity among its siblings), `on…` (handlers), `value`
 * and `checked` (kept as given), `initial` (a value that the person may change), `style` (an
 * object), `mount` (called once it is in the page) and `markdown` (HTML from the server).
 * @param {string} selector
 * @param {Record<string, any> | null} [props]
 * @param {Children[]} children
 * @returns {View}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (props?.class) classes.push(props.class);
  return { tag, props: { ...props, class: classes.join(" ") || null }, children: flat(children) };
}

/** @type {WeakMap<object, {inputs: unknown[], view: View}>} */
const described = new WeakMap();

/**
 * The view that `subject` had last time if `inputs` are the same, which `patch` then passes over.
 * @param {object} subject @param {unknown[]} inputs @param {() => View} describe
 */
export function reuse(subject, inputs, describe) {
  const last = described.get(subject);
  if (last?.inputs.every((input, index) => input === inputs[index])) return last.view;
  const view = describe();
  described.set(subject, { inputs, view });
  return view;
}

/** @param {any[]} children @returns {Child[]} */
const flat = (children) => children.flat(Infinity).filter(Boolean);

/**
 * Makes `root` hold `children`. Elements that stay keep their focus, selection and scroll.
 * @param {Element} root
 * @param {Children[]} children
 */
export function patch(root, ...children) {
  const focused = /** @type {HTMLElement} */ (document.activeElement);
  const byKeyboard = focused.matches(":focus-visible");
  patchChildren(root, flat(children));
  if (focused !== document.activeElement) {
    // A moved element loses focus, and a removed one would send the keyboard back to the top.
    if (focused.isConnected) focused.focus({ preventScroll: true });
    else if (byKeyboard) focusHome();
  }
  const calls = mounted;
  mounted = [];
  for (const call of calls) call();
}

/** Puts the keyboard where the view's work is done: in the composer, or else on the heading. */
export function focusHome() {
  const home = document.getElementById("composer") ?? document.querySelector("h1");
  home?.focus({ preventScroll: true });
}

/** @param {Child} child */
const identity = (child) =>
  typeof child === "string"
    ? "#text"
    : `${child.tag} ${child.props.key ?? child.props.class?.split(" ")[0]}`;

/** @param {Element} parent @param {Child[]} children */
function patchChildren(parent, children) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (let node = parent.firstChild; node; node = node.nextSibling) {
    const key = identity(drawn.get(node) ?? "");
    spare.get(key)?.push(node) ?? spare.set(key, [node]);
  }
  const nodes = children.map((child) => patchNode(spare.get(identity(child))?.shift(), child));
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/** @param {ChildNode | undefined} node @param {Child} child @returns {ChildNode} */
function patchNode(node, child) {
  if (typeof child === "string") {
    if (node && node.nodeValue !== child) node.nodeValue = child;
    return node ?? document.createTextNode(child);
  }
  if (node && drawn.get(node) === child) return node;
  const element = /** @type {Element} */ (node ?? create(child));
  const before = drawn.get(element)?.props ?? {};
  if (!("markdown" in child.props)) patchChildren(element, child.children);
  for (const name in { ...before, ...child.props }) {
    const value = child.props[name];
    if (value !== before[name] || name === "value" || name === "checked") set(element, name, value);
  }
  drawn.set(element, child);
  return element;
}

/** @param {View} view */
function create({ tag, props }) {
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (props.mount) mounted.push(() => props.mount(element));
  return element;
}

/** @param {any} element @param {string} name @param {any} value */
function set(element, name, value) {
  if (name === "key" || name === "mount") return;
  if (name.startsWith("on") || name === "checked") element[name] = value;
  else if (name === "value" || name === "initial") setValue(element, value);
  else if (name === "style") Object.assign(element.style, value);
  else if (name === "markdown") element.innerHTML = trusted.createHTML(value);
  else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
  else if (value == null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : value);
}

/** @param {HTMLInputElement} field @param {string} value */
function setValue(field, value) {
  if (field.value === value) return;
  if (field.tagName === "TEXTAREA" && field.value.endsWith(value)) {
    // Taking sent text off the front must not move the caret of someone who is typing.
    field.setRangeText("", 0, field.value.length - value.length, "preserve");
  } else field.value = value;
}
