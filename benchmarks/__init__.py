"""Speed and memory, each beside a peer or a floor from the same run. `./dev bench` runs them."""
