"""What a trained model says: states, forecasts and their scores."""
