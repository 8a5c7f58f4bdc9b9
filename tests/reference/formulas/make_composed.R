# Writes composed.json.gz. Run in this folder: Rscript make_composed.R [number of random formulas] [output]
# Needs jsonlite, reformulas (the formula code of lme4) and an R with ICU.
library(splines)
icuSetCollate(locale = "en_US")
args <- commandArgs(trailingOnly = TRUE)
n_random <- if (length(args) >= 1) as.integer(args[1]) else 120
output <- if (length(args) >= 2) args[2] else "composed.json.gz"

train <- read.csv("data.csv", check.names = FALSE)
fresh <- read.csv("newdata.csv", check.names = FALSE)
bare <- function(m) matrix(as.numeric(m), nrow(m))
one <- jsonlite::unbox

# The steps of lm() and predict.lm(), without the fit, so that a design need not have full rank.
fixed <- function(text, with_new = TRUE) {
  frame <- model.frame(as.formula(text), train, na.action = na.omit, drop.unused.levels = TRUE)
  terms <- attr(frame, "terms")
  X <- model.matrix(terms, frame)
  entry <- list(formula = one(text), columns = as.character(colnames(X)), rows = as.integer(rownames(frame)) - 1L,
                response = as.numeric(model.response(frame)), offset = as.vector(model.offset(frame)),
                matrix = bare(X))
  if (with_new) {
    right <- delete.response(terms)
    new <- model.frame(right, fresh, na.action = na.pass, xlev = .getXlevels(terms, frame))
    entry$new_matrix <- bare(model.matrix(right, new, contrasts.arg = attr(X, "contrasts")))
    entry$new_offset <- as.vector(model.offset(new))
  }
  entry
}

grouped <- function(text) {
  frame <- model.frame(reformulas::subbars(as.formula(text)), train, na.action = na.omit)
  parts <- reformulas::mkReTrms(reformulas::findbars(as.formula(text)), train[rownames(frame), ], reorder.terms = FALSE)
  # Z Z' does not depend on the order or the labels of the levels.
  list(formula = one(text), rows = as.integer(rownames(frame)) - 1L, columns = unname(parts$cnms),
       counts = unname(parts$nl), gram = bare(as.matrix(Matrix::crossprod(parts$Zt))))
}

# Random sums, products and nestings, to exercise the order of terms and the choice between contrasts and indicators.
set.seed(1)
atoms <- c("x", "z", "g", "h", "b", "xna", "poly(w, 2)", "ordered(h)", "C(factor(g), contr.sum)", "I(x > 0)")
random_terms <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(atoms, 1))
  sign <- sample(c("+", "+", "+", ":", ":", "*", "/", "%in%", "-", "^"), 1)
  if (sign == "^") return(sprintf("(%s + %s)^%d", random_terms(depth - 1), sample(atoms, 1), sample(2:3, 1)))
  if (sign == "-") return(sprintf("(%s + n - %s)", random_terms(depth - 1), random_terms(depth - 1)))
  sprintf(sample(c("(%s %s %s)", "%s %s %s"), 1), random_terms(depth - 1), sign, random_terms(depth - 1))
}
random <- list()
while (length(random) < n_random) {
  entry <- suppressWarnings(fixed(paste0("y ~ ", random_terms(3), sample(c("", "", " - 1", " + 0"), 1))))
  if (length(entry$columns) %in% 4:24) random[[length(random) + 1]] <- entry
}

words <- c("a b", "ab", "a-b", "a_c", "a.b", "a10", "a2", "A1", "Ab", "aB", "AB", "10", "9", "<5", ">5", "5+", "(none)",
           "", " a", "é", "e", "E", "É", "è", "ê", "ë", "ez", "éa", "f", "ß", "ss", "st", "Ø", "o", "oz", "ö", "p", "æ",
           "ae", "af", "å", "ä", "ñ", "nz", "ç", "č", "cz", "ł", "l", "lz", "m", "Zürich", "Zug", "São", "Sap", "≥5",
           "–", "€", "°", "×", "±", "α", "Β", "γ", "б", "В", "и", "й", "ия", "ё", "еж", "中", "Łódź", "İz", "Iy")
numbers <- c(0.1 + 0.2, 1 / 3, 1e-4, 0.001, 1.5e-7, 123456.7, -2.5, 1e-300, 1e22, 0.00012345, 99999.5, 2 / 3 * 1e5)

reference <- list(
  fixed = suppressWarnings(c(lapply(readLines("composed.txt"), fixed),
                             lapply(readLines("fit_only.txt"), fixed, with_new = FALSE), random)),
  grouped = lapply(readLines("grouped.txt"), grouped),
  sorted = sort(c(words, intToUtf8(33:126, multiple = TRUE)[-c(25, 37, 69, 70, 76, 77, 79, 80)])),
  numbers = sprintf("%.17g", sort(numbers)),
  labels = levels(factor(numbers)),
  poly = bare(contr.poly(20))
)
connection <- gzfile(output, "w")
writeLines(jsonlite::toJSON(reference, digits = I(13), null = "null", na = "null"), connection)
close(connection)
