# Writes the fits of caret and tidymodels, and R's own leaves for them: Rscript make_wrapped.R
# Run it twice, with ranger 0.14 and with ranger 0.17 or later, which save different things.
suppressMessages({library(caret); library(randomForest); library(ranger)})
options(ranger.num.threads = 1)
modern <- packageVersion("ranger") >= "0.17"
folder <- if (modern) "wrapped/new" else "wrapped/old"
dir.create(folder, FALSE, TRUE)

# One decimal, so that many values tie with a split point. The first 80 rows train the fits.
set.seed(1)
n <- 120
pick <- function(labels, ...) factor(sample(labels, n, TRUE), labels, ...)
rows <- data.frame(
  a = round(rnorm(n), 1), `dose (mg)` = round(runif(n, 1, 4), 1), flag = runif(n) > 0.5,
  shift = pick(c("night", "day", "late shift")), gears = pick(c(30, 10, 20)),
  size = pick(c("small", "medium", "large", "huge"), ordered = TRUE),
  word = sample(c("pear", "apple", "fig", "kiwi"), n, TRUE, c(5, 5, 1, 1)),
  day = as.Date("2020-01-01") + sample(300, n, TRUE), check.names = FALSE)
rows$y <- with(rows, round(a + `dose (mg)` * flag + (shift == "day") + as.integer(size) +
  (gears == 10) + (word == "pear") + as.numeric(day) / 100 + rnorm(n), 3))
predictors <- setdiff(names(rows), "y")
rows$class <- factor(ifelse(rows$y > median(rows$y), "high", "low"))
rows$gappy <- replace(rows$a + rows$`dose (mg)`, seq(1, n, 7), NA)
rows$kind <- replace(pick(c("b", "a")), seq(2, n, 9), NA)
rows$moment <- as.POSIXct(rows$day, tz = "UTC") + 60 * sample(1440, n)
attr(rows$moment, "tzone") <- "UTC"
write.csv(rows, "wrapped/rows.csv", row.names = FALSE)
rows$gappy <- read.csv("wrapped/rows.csv")$gappy
train_rows <- rows[1:80, ]
numbers <- train_rows[c(predictors, "y")]
classes <- train_rows[c(predictors, "class")]

# The leaves are noted when the wrapper's own `predict` hands its table to the forest.
leaves <- list()
note <- function(forest, x) {
  tracingState(FALSE)
  on.exit(tracingState(TRUE))
  noted <<- if (inherits(forest, "ranger")) {
    predict(forest, x, type = "terminalNodes")$predictions
  } else attr(predict(forest, x, nodes = TRUE), "nodes")
}
trace("predict.ranger", quote(note(object, data)), print = FALSE, where = asNamespace("ranger"))
trace("predict.randomForest", quote(if (!missing(newdata)) note(object, newdata)), print = FALSE,
  where = asNamespace("randomForest"))
keep <- function(name, fit, data = rows, saved = fit) {
  saveRDS(saved, file.path(folder, paste0(name, ".rds")), compress = "xz")
  if (is.null(data)) return(invisible())
  noted <<- NULL
  if (inherits(fit, "train")) predict(fit, data, na.action = na.pass) else predict(fit, data)
  stopifnot(nrow(noted) == n)
  leaves[[name]] <<- data.frame(name, t(unname(noted)))
}

once <- trainControl("none")
rf <- function(...) train(..., method = "rf", ntree = 8, keep.inbag = TRUE, trControl = once,
  tuneGrid = data.frame(mtry = 2))
rg <- function(...) train(..., method = "ranger", num.trees = 8, keep.inbag = TRUE, trControl = once,
  tuneGrid = data.frame(mtry = 2, splitrule = "variance", min.node.size = 3))
plain <- c("a", "flag", "shift", "gears", "size")
keep("caret_ranger", rg(y ~ . - size, numbers))
keep("caret_ranger_xy", rg(numbers[plain], numbers$y), rows[plain])
if (modern) {
  suppressMessages({library(parsnip); library(recipes); library(workflows)})
  keep("caret_formula", rf(class ~ ., classes))
  keep("caret_xy", rf(classes[plain], classes$class), rows[plain])
  keep("caret_interaction", rf(y ~ a * shift + flag:gears, numbers))
  keep("caret_scaled", rf(y ~ a + gappy + shift + day + moment, train_rows, na.action = na.pass,
    preProcess = c("center", "scale", "medianImpute", "nzv")))
  keep("caret_range", rf(y ~ a + gappy + shift, train_rows, na.action = na.pass,
    preProcess = c("range", "medianImpute")))
  keep("caret_recipe", rf(step_dummy(recipe(y ~ a + shift + word, numbers), shift), numbers))
  inner <- rf(y ~ a + `dose (mg)` + shift + gears + flag, numbers)
  keep("final_model", inner, saved = inner$finalModel)

  forest <- function(engine, mode = "regression") {
    set_engine(rand_forest(mode, trees = 8), engine, keep.inbag = TRUE)
  }
  flow <- function(steps, engine = "ranger") fit(workflow(steps, forest(engine)), train_rows)
  keep("parsnip_ranger", fit(forest("ranger", "classification"), class ~ ., classes))
  keep("parsnip_forest", fit(forest("randomForest"), y ~ ., numbers[c(plain, "day", "y")]))
  keep("parsnip_xy", fit_xy(forest("ranger"), numbers[plain], numbers$y))
  keep("workflow_formula", fit(workflow(y ~ ., forest("ranger")), numbers))
  keep("workflow_variables", flow(workflow_variables(y, all_of(plain)), "randomForest"))
  keep("workflow_dummies", recipe(y ~ ., numbers) |> update_role(day, new_role = "id") |>
    step_other(word, threshold = 0.2) |> step_novel(shift) |> step_dummy(shift, gears, word, size) |>
    step_zv(all_predictors()) |> step_normalize(all_numeric_predictors()) |> flow())
  keep("workflow_one_hot", recipe(y ~ a + shift + size + kind, train_rows) |>
    step_impute_mode(kind) |> step_dummy(all_nominal_predictors(), one_hot = TRUE) |> flow())
  keep("workflow_numbers", recipe(y ~ a + `dose (mg)` + gappy + kind + word + flag, train_rows) |>
    step_impute_median(gappy) |> step_YeoJohnson(gappy) |> step_log(`dose (mg)`, offset = 1) |>
    step_center(a) |> step_scale(a, factor = 2) |> step_range(a, min = -1, max = 2) |>
    step_unknown(kind) |> step_rm(flag) |> step_naomit(a) |> flow("randomForest"))
  keep("workflow_others", recipe(y ~ a + `dose (mg)` + gappy + shift + size + word, train_rows) |>
    step_filter_missing(gappy, threshold = 0.5) |> step_impute_mean(gappy) |>
    step_sqrt(`dose (mg)`) |> step_log(`dose (mg)`, base = 10) |> step_unorder(size) |>
    step_relevel(shift, ref_level = "day") |> step_factor2string(word) |> step_string2factor(word) |>
    step_dummy(shift, size) |> step_nzv(all_predictors()) |> step_corr(a, gappy, threshold = 0.5) |>
    step_lincomb(all_numeric_predictors()) |> step_filter(y > 0) |> flow())

  keep("refused_step", flow(step_pca(recipe(y ~ a, train_rows), a)), NULL)
  keep("refused_pca", rf(y ~ a + flag, numbers, preProcess = "pca"), NULL)
  keep("refused_engine", fit(linear_reg(), y ~ a, numbers), NULL)
  keep("refused_unfitted", workflow(y ~ a, forest("ranger")), NULL)
} else {
  dotted <- transform(read.csv("wrapped/rows.csv"), day = as.Date(day), moment = rows$moment)
  keep("dates_forest", randomForest(y ~ dose..mg. + day + moment, dotted[1:80, ], ntree = 8), dotted)
  keep("dates_ranger", ranger(y ~ dose..mg. + day, dotted[1:80, ], num.trees = 8), dotted)
}
write.table(do.call(rbind, leaves), gzfile(file.path(folder, "leaves.csv.gz")), sep = ",",
  row.names = FALSE, col.names = FALSE)
