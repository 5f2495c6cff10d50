# vegan's values on its dune meadows. Run it in this folder: Rscript make.R
library(vegan)
data(dune, dune.env)
management <- dune.env$Management
write.csv(data.frame(management, dune), "dune.csv", row.names = FALSE)

distances <- spread <- f <- pairs <- list()
for (metric in c("bray", "euclidean")) {
  for (centre in c("median", "mean")) {
    fit <- betadisper(vegdist(dune, metric), management, sub("mean", "centroid", centre))
    adjusted <- betadisper(vegdist(dune, metric), management, sub("mean", "centroid", centre), bias.adjust = TRUE)
    spread[[paste(metric, centre, sep = "_")]] <- tapply(adjusted$distances, management, mean)
    distances[[paste(metric, centre, sep = "_")]] <- fit$distances
    f[[length(f) + 1]] <- data.frame(metric, centre, f = anova(fit)$F[1])
  }
  for (pair in combn(levels(management), 2, simplify = FALSE)) {
    rows <- management %in% pair
    fit <- adonis2(vegdist(dune[rows, ], metric) ~ droplevels(management[rows]), permutations = 0)
    pairs[[length(pairs) + 1]] <- data.frame(metric, a = pair[1], b = pair[2], r2 = fit$R2[1], f = fit$F[1])
  }
}
# A star whose hub is closer to its three tips than a Euclidean space allows, and a triangle.
star <- as.dist(matrix(2, 7, 7))
star[c(1:3, 7, 8, 12, 19:21)] <- c(1, 1, 1, 3, 3, 3, 1, 1.5, 1)
write.csv(data.frame(as.matrix(star), to_mean = betadisper(star, rep(1:2, 4:3), "centroid")$distances),
          "star.csv", row.names = FALSE)

write.csv(data.frame(distances), "betadisper_distances.csv", row.names = FALSE)
write.csv(data.frame(spread), "betadisper_adjusted_means.csv")
write.csv(do.call(rbind, f), "betadisper_f.csv", row.names = FALSE)
write.csv(do.call(rbind, pairs), "adonis2_pairs.csv", row.names = FALSE)
