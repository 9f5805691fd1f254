"""The benchmark files. An installed milbench has them as `milbench.shipped`."""
