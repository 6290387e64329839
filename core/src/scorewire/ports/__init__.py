"""What a sink or a config store must do, and the parts that most of them need."""
