"""Where all of a sandbox's traffic comes out: DNS, TLS, the egress policy and the network log."""
