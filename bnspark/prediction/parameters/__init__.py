"""How an answer depends on the parameters of the CPDs: derivatives and credible intervals."""
