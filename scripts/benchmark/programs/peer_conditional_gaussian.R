# peer_conditional_gaussian.R CSV: learn a graph by tabu search with bic-cg, and print its arcs as JSON.
suppressMessages({library(bnlearn); library(data.table)})

rows <- fread(commandArgs(TRUE)[1], stringsAsFactors = TRUE, data.table = FALSE)
learned_arcs <- arcs(tabu(rows, score = "bic-cg"))
cat(sprintf('{"arcs": [%s]}\n', paste(sprintf('["%s", "%s"]', learned_arcs[, 1], learned_arcs[, 2]), collapse = ", ")))
