# peer_gaussian_fit.R CSV ARCS: print as JSON the graph's BIC in bits, and its slopes and variances.
suppressMessages({library(bnlearn); library(data.table)})

rows <- fread(commandArgs(TRUE)[1], data.table = FALSE)
graph <- empty.graph(names(rows))
arcs(graph) <- as.matrix(fread(commandArgs(TRUE)[2], data.table = FALSE))
entries <- unlist(lapply(bn.fit(graph, rows), function(node) c(
  sprintf('"%s": %.17g', node$node, node$sd^2),
  sprintf('"%s %s": %.17g', node$parents, node$node, node$coefficients[node$parents])
)))
bits <- -score(graph, rows, type = "bic-g") / log(2)
cat(sprintf('{"description_length": %.17g, "parameters": {%s}}\n', bits, paste(entries, collapse = ", ")))
