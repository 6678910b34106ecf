"""Events from sources: their admission, their subjects and their renders."""
