"""What the speed benchmarks and the soak share: a backend that costs little, the proxies to compare, and a client."""
