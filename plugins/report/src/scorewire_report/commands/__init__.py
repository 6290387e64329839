"""The commands. Each is a plugin of its own, since a command has its plugin's name."""
