"""The FiftyOne viewer."""
