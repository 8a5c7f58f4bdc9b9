# Simulated data in R's own files, with the kinds of column that haven, bit64 and scale() make: Rscript make_r_files.R
labelled <- function(x, labels, ...) {
  structure(x, labels = labels, ..., class = c("haven_labelled_spss", "haven_labelled", "vctrs_vctr", "double"))
}
with_contrasts <- function(given) `contrasts<-`(factor(c("l", "m", "h", "l", "m", "h"), c("l", "m", "h")), value = given)
integer64 <- function(x) {
  words <- as.vector(rbind(ifelse(is.na(x), 0L, x), ifelse(is.na(x), NA_integer_, -(x < 0))))
  structure(readBin(writeBin(words, raw(), endian = "little"), "double", length(x), endian = "little"), class = "integer64")
}
survey <- data.frame(y = c(0.2, 0.5, 0.7, 0.3, 0.4, 0.9))
survey$age <- labelled(c(31, -99, 45, 998, 52, 28), c(refused = -99), na_values = -99, na_range = c(997, 999))
survey$sex <- labelled(c(1, 2, 2, 1, 2, 1), c(male = 1, female = 2))
survey$scaled <- scale(1:6)
survey$pair <- cbind(a = 1:6, b = 6:1)
survey$words <- matrix(letters[1:12], 6)
survey$answer <- addNA(factor(c("no", NA, "yes", "no", NA, "yes")))
survey$items <- as.list(1:6)
survey$big <- integer64(c(7L, -3L, NA, 2000000000L, 0L, 1L))
survey$sum <- with_contrasts(contr.sum(3))
survey$helmert <- with_contrasts("contr.helmert")
survey$last <- with_contrasts(contr.treatment(3, base = 3))
survey$own <- with_contrasts(cbind(c(1, 2, 7), c(0, 1, 0)))
notes <- data.frame(text = "not the data")
model <- lm(y ~ sum, survey)
saveRDS(survey, "survey.rds")
save(notes, survey, model, file = "survey.RData")
for (name in c("sum", "helmert", "last", "own")) print(coef(lm(reformulate(name, "y"), survey)), digits = 10)
