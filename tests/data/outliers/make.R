# Breiman's outlier scores from R, for the in-bag proximity of ../reference/births/b.rds.
library(randomForest)
fit <- readRDS("../reference/births/b.rds")
births <- read.csv("../reference/births/data.csv")
for (name in c("smoke", "visits")) births[[name]] <- factor(births[[name]], fit$forest$xlevels[[name]])
P <- predict(fit, births, proximity = TRUE)$proximity
scores <- data.frame(by_smoke = outlier(P, births$smoke), one_class = outlier(P))
write.csv(scores, "births.csv", row.names = FALSE)
