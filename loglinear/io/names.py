"""The usual names of columns."""

# In order of preference.
LABEL_NAMES = ("label", "labels", "class", "target", "category", "y", "intent", "sentiment")
TEXT_NAMES = ("text", "sentence", "document", "content", "body", "review", "message", "tweet")
