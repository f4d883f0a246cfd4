# Fit grf's causal forest on the tables in a folder. Called by peers.py.
suppressMessages(library(grf))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
trees <- as.integer(arguments[2])
threads <- as.integer(arguments[3])
tune <- arguments[4]
clock <- if (identical(arguments[5], "cpu")) c("user.self", "sys.self") else "elapsed"

train <- read.csv("train.csv")
new <- as.matrix(read.csv("new.csv"))
X <- as.matrix(train[colnames(new)])
seconds <- function(work) sum(system.time(work)[clock])

# Both functions centre with their own regression forests and keep out-of-bag predictions.
fit_seconds <- seconds(
  forest <- if (max(train$arm) == 1) {
    causal_forest(X, train$y, train$arm,
      clusters = train[["group"]], sample.weights = train[["weight"]], num.trees = trees,
      tune.parameters = tune, num.threads = threads, seed = 1
    )
  } else {
    multi_arm_causal_forest(X, train$y, factor(train$arm),
      num.trees = trees, num.threads = threads, seed = 1
    )
  }
)
predict_seconds <- seconds(effect <- predict(forest, new, num.threads = threads)$predictions)
writeBin(c(fit_seconds, predict_seconds, as.vector(effect)), "answer.bin")
