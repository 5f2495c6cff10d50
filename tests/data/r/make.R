# Regenerates these fixtures: Rscript make.R
# Run it twice, with ranger 0.14 and with ranger 0.17 or later, which save different things.
suppressMessages({library(randomForest); library(ranger); library(survival)})
options(ranger.num.threads = 1)
modern <- packageVersion("ranger") >= "0.17"
folder <- if (modern) "new_ranger" else "old_ranger"

# One decimal, so that many values tie with a split point. No factor is in alphabetical order.
set.seed(1)
n <- 160
pick <- function(labels, used = labels, ...) factor(sample(used, n, TRUE), labels, ...)
rows <- data.frame(
  a = round(rnorm(n), 1), b = round(runif(n, 1, 4), 1), flag = runif(n) > 0.5,
  colour = pick(c("red", "unused", "green", "Blue", "écru"), c("red", "green", "Blue", "écru")),
  size = pick(c("small", "medium", "large"), ordered = TRUE),
  gears = pick(c(30, 10, 20)), answer = pick(c(TRUE, FALSE)), many = pick(paste0("m", 53:1)),
  word = sample(c("pear", "apple", "fig"), n, TRUE))
rows$y <- with(rows, round(a + b * flag + (colour == "green") + as.integer(size) + (gears == 10) +
  (answer == "TRUE") + (word == "fig") + rnorm(n), 3))
rows$class <- cut(rows$y, quantile(rows$y, c(0, 0.2, 0.5, 1)), c("low", "mid", "high"), TRUE)
rows$time <- round(exp(rows$y / 4))
rows$event <- rbinom(n, 1, 0.8)
write.csv(rows, "rows.csv", row.names = FALSE, fileEncoding = "UTF-8")
train <- rows[1:100, ]
numbers <- c("a", "b")
all <- c(numbers, "flag", "colour", "size", "gears", "answer", "many", "word")
on <- function(response) reformulate(all, response, env = globalenv())
punch <- function(d) { for (k in 1:3) d[seq(k, nrow(d), 7), c("a", "b", "colour")[k]] <- NA; d }

# Saves a fit and notes R's leaves for all the rows, of which the first 100 trained it.
leaves <- list()
keep <- function(name, fit, data = rows, ...) {
  dir.create(folder, FALSE)
  saveRDS(fit, file.path(folder, paste0(name, ".rds")), ...)
  if (is.null(fit$forest) || is.null(data)) return(invisible())
  if (identical(fit$type, "unsupervised")) fit$type <- "classification"  # else predict refuses
  leaves[[folder]][[name]] <<- if (inherits(fit, "ranger")) {
    predict(fit, data, type = "terminalNodes")$predictions
  } else attr(predict(fit, data, nodes = TRUE), "nodes")
}

rg <- function(...) ranger(..., num.trees = 8, keep.inbag = TRUE)
for (mode in c("ignore", "order")) {
  keep(paste0("regression_", mode), rg(on("y"), train, respect.unordered.factors = mode))
  keep(paste0("classes_", mode), rg(on("class"), train, respect.unordered.factors = mode))
}
keep("partition", rg(y ~ a + colour + size + gears + word, train, respect.unordered.factors = "partition"))
keep("extratrees", rg(on("class"), train, splitrule = "extratrees"))
keep("probability", rg(on("class"), train, probability = TRUE))
keep("survival", rg(on("Surv(time, event)"), train))
if (modern) {
  keep("unused_class", rg(x = train[numbers], y = factor(train$class, c("mid", "none", "high", "low")), probability = TRUE))
  keep("numeric", rg(y ~ a + b, train))
  keep("node_stats", rg(on("class"), train, node.stats = TRUE, oob.error = FALSE, max.depth = 2))
  keep("missing", rg(on("y"), punch(train)), punch(rows))
  keep("missing_order", rg(on("class"), punch(train), respect.unordered.factors = "order"), punch(rows))
  keep("missing_unseen", rg(on("y"), train), punch(rows))
} else {
  keep("quantile", ranger(y ~ a + b, train, num.trees = 60, max.depth = 2, quantreg = TRUE, keep.inbag = TRUE))
  keep("holdout", rg(y ~ a + b, train, case.weights = rep(c(0, 1, 2, 1), 25), holdout = TRUE))
  keep("survival_holdout", rg(Surv(time, event) ~ a + b, train, case.weights = rep(0:1, 50), holdout = TRUE))
  keep("corrected", rg(y ~ a + b, train, importance = "impurity_corrected"))
  keep("class_weights", ranger(class ~ a + b, train, num.trees = 8, keep.inbag = TRUE, class.weights = c(5, 1, 1)))
  keep("logical_response", rg(flag ~ a + b, train))
  keep("no_predictions", rg(y ~ a + b, train, oob.error = FALSE))
  keep("no_split", rg(y ~ a + b, train, min.node.size = 500))
  keep("no_bootstrap", rg(y ~ a + b, train, replace = FALSE, sample.fraction = 1))
  keep("no_forest", rg(y ~ a + b, train, write.forest = FALSE))
  keep("interaction", rg(y ~ a * b, train), NULL)
  keep("do_call", do.call(ranger, list(y ~ a + b, train, num.trees = 3)))

  folder <- "randomForest"
  rf <- function(..., ntree = 8) randomForest(..., ntree = ntree, keep.inbag = TRUE)
  keep("classes", rf(on("class"), train))
  keep("regression", rf(on("y"), train))
  keep("frame", rf(train[all], train$class, norm.votes = FALSE), rows[all])
  keep("matrix", rf(unname(as.matrix(train[numbers])), train$y), unname(as.matrix(rows[numbers])))
  keep("stumps", rf(class ~ a + b, train, maxnodes = 2))
  keep("one_tree", rf(y ~ a + b, train, ntree = 1))
  keep("unsupervised", rf(train[numbers], keep.forest = TRUE), rows[numbers])
  keep("combined", combine(rf(class ~ a + b, train), rf(class ~ a + b, train)))
  keep("grown", grow(randomForest(y ~ a + b, train, ntree = 4, keep.inbag = TRUE), 4))
  keep("half_bagged", combine(rf(y ~ a + b, train), randomForest(y ~ a + b, train, ntree = 2)))
  keep("corr_bias", rf(y ~ a + b, train, corr.bias = TRUE))
  keep("classwt", rf(class ~ a + b, train, classwt = c(7, 2, 1), maxnodes = 6))
  keep("case_weights", rf(y ~ a + b, train, weights = rep(1:4, 25)))
  keep("tied", rf(on("event"), train, ntree = 40, nodesize = 1))
  keep("omitted", rf(y ~ a + b, punch(train), na.action = na.omit))
  keep("transformed", rf(y ~ log(b) + b, train), NULL)
  latin <- function(d) { levels(d$colour) <- iconv(levels(d$colour), "UTF-8", "latin1"); d }
  keep("latin1", rf(y ~ a + colour, latin(train)), latin(rows))

  inside <- function(data, centre, never_used = 3) {
    bytes <- as.raw(1:3)
    package <- as.environment("package:stats")
    centre(data$a)
    randomForest(y ~ a + b, data, ntree = 3)
  }
  keep("in_function", inside(train, mean))
  wide <- data.frame(outer(rows$a[1:8], rep(1, 1100)))
  keep("wide", randomForest(X1 ~ ., cbind(X1 = 1:8, wide[-1]), ntree = 2), NULL, compress = "xz")

  small <- randomForest(y ~ a + b, train, ntree = 2, maxnodes = 4)
  keep("bzip2", small, compress = "bzip2")
  keep("xz", small, compress = "xz")
  keep("uncompressed", small, compress = FALSE)
  keep("version2", small, version = 2)
  keep("ascii", small, ascii = TRUE, compress = "gzip")

  few <- train[1:40, ]
  keep("stored_oob", rf(class ~ a + b, few, proximity = TRUE))
  keep("stored_inbag", randomForest(y ~ a + b, few, ntree = 2, prox = T, oob = F))
  keep("stored_two_trees", rf(y ~ a + b, few, ntree = 2, proximity = TRUE))
  for (choice in c(TRUE, FALSE)) {
    keep(paste0("stored_variable_", tolower(choice)), rf(y ~ a + b, few, proximity = TRUE, oob.prox = choice))
  }
  keep("stored_unknown", rf(y ~ a + b, few, ntree = 1, proximity = TRUE, oob.prox = choice))
  keep("stored_no_forest", randomForest(few[numbers], ntree = 200))
  keep("stored_combined", grow(randomForest(y ~ a + b, few, ntree = 4, proximity = TRUE), 4))

  folder <- "bad"
  spoil <- function(name, fit, change) { eval(substitute(change)); keep(name, fit, NULL) }
  keep("lm", structure(list(rank = 2), class = "lm"), NULL)
  saveRDS(1:3, "bad/vector.rds")
  save(small, file = "bad/workspace.RData")
  spoil("cycle", small, fit$forest$leftDaughter[1, 1] <- 1L)
  spoil("link", small, fit$forest$rightDaughter[1, 1] <- 99L)
  spoil("shared_child", small, fit$forest$rightDaughter[1, 1] <- 2L)
  spoil("variable", small, fit$forest$bestvar[1, 1] <- 3L)
  spoil("na_variable", small, fit$forest$bestvar[1, 1] <- NA)
  spoil("split", small, fit$forest$xbestsplit[1, 1] <- NaN)
  spoil("mask", small, fit$forest$ncat[] <- 4)
  spoil("size", small, fit$forest$ndbigtree[1] <- 500L)
  spoil("part_missing", small, fit$forest$nodestatus <- NULL)
  stump <- rg(y ~ a + b, train, max.depth = 1)
  spoil("short_vector", stump, fit$forest$split.values[[2]] <- 1)
  spoil("bags", stump, fit$inbag.counts[[1]][1] <- -1)
  spoil("predictions", stump, fit$predictions <- 1:3 / 2)
  spoil("ancient", stump, fit$forest$dependent.varID <- 0)
}

for (folder in names(leaves)) {
  table <- do.call(rbind, Map(function(name, nodes) data.frame(name, unname(t(nodes))),
    names(leaves[[folder]]), leaves[[folder]]))
  write.table(table, gzfile(file.path(folder, "leaves.csv.gz")), sep = ",", row.names = FALSE, col.names = FALSE)
}
