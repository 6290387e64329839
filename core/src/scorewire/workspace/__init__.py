"""The log's one owner: nothing else decodes an event or knows what outdates it."""
