"""Local Flink and Kafka for trying, testing and measuring. Not part of the installed package."""
