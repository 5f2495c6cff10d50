# Writes R's own predictions for the fits of make.R, and the fits in `doubts`: Rscript make_outputs.R
suppressMessages({library(randomForest); library(ranger)})
options(ranger.num.threads = 1)
rows <- read.csv("rows.csv", encoding = "UTF-8")
rows <- transform(rows,
  colour = factor(colour, c("red", "unused", "green", "Blue", "écru")),
  size = factor(size, c("small", "medium", "large"), ordered = TRUE),
  gears = factor(gears, c(30, 10, 20)), answer = factor(answer, c(TRUE, FALSE)),
  many = factor(many, paste0("m", 53:1)))

answers <- function(fit) {
  if (inherits(fit, "randomForest")) {
    if (fit$type == "regression") return(cbind(mean = predict(fit, rows)))
    return(unclass(predict(fit, rows, type = "prob")))
  }
  if (fit$treetype == "Regression") return(cbind(mean = predict(fit, rows)$predictions))
  if (fit$treetype != "Classification") return(predict(fit, rows)$predictions)
  votes <- predict(fit, rows, predict.all = TRUE)$predictions
  codes <- sort(fit$forest$class.values)
  shares <- sapply(codes, function(code) rowMeans(votes == code))
  colnames(shares) <- if (is.null(fit$forest$levels)) codes else fit$forest$levels[codes]
  shares
}

set.seed(1)
dir.create("doubts", FALSE)
keep <- function(name, fit) saveRDS(fit, paste0("doubts/", name, ".rds"), compress = "xz")
train <- transform(rows[1:100, ], class = factor(class, c("low", "mid", "high")))
through_dots <- function(...) ranger(class ~ a + b + y, train, num.trees = 8, keep.inbag = TRUE, ...)
keep("dots_weighted", through_dots(class.weights = c(5, 1, 1), max.depth = 1))
keep("dots_pure", through_dots(mtry = 3))
keep("two_shares", ranger(answer ~ a + b, train, num.trees = 8, probability = TRUE))
keep("two_votes", randomForest(answer ~ a + b, train, ntree = 8))

# The same columns as numbers and as factors. ranger 0.14 does not record which they were.
n <- 200
numbers <- data.frame(
  cylinders = sample(c(4, 6, 8), n, TRUE), gears = sample(3:5, n, TRUE), flag = rbinom(n, 1, 0.5),
  barrels = sample(c(1:4, 6, 8), n, TRUE), hour = sample(0:11, n, TRUE), visits = 1 + rpois(n, 2),
  year = sample(2011:2020, n, TRUE), dose = sample(c(0.5, 1, 2), n, TRUE),
  ends = sample(c(1, 10), n, TRUE), rating = sample(1:5, n, TRUE))
write.csv(numbers, "doubts/numbers.csv", row.names = FALSE)
y <- rowSums(scale(numbers))
keep("numbers", ranger(x = numbers, y = y, num.trees = 20))
keep("factors", ranger(x = data.frame(lapply(numbers, factor)), y = y, num.trees = 20))

fits <- c(
  paste0("randomForest/", c("classes", "regression", "corr_bias", "combined", "classwt")),
  paste0("old_ranger/", c("regression_ignore", "classes_ignore", "probability", "logical_response")),
  paste0("doubts/", c("two_shares", "two_votes")))
table <- do.call(rbind, lapply(fits, function(name) {
  values <- answers(readRDS(paste0(name, ".rds")))
  data.frame(fit = name, output = colnames(values), unname(t(values[101:130, , drop = FALSE])))
}))
write.csv(table, gzfile("outputs.csv.gz"), row.names = FALSE)
