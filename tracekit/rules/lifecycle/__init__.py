"""Rules about when the model's work begins and ends, and whether the app keeps up."""
