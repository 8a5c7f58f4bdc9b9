\name{fit_many}
\alias{fit_many}
\title{Many Fits in One Call}
\description{
  Fits every combination of data sets, groups, formulas and families, in parallel.
}
\usage{
fit_many(formula, data, family = NULL, ..., responses = NULL, trials = NULL,
         by = NULL, subset, weights, na.action, offset, groups, contrasts = NULL,
         priors = NULL, n_jobs = -1, keep_fits = TRUE, seed = NULL)
}
\arguments{
  \item{formula, data, family}{As in \code{\link{propreg}}, or a list of such.}
  \item{\dots, subset, weights, na.action, offset, groups, contrasts, priors}{As in \code{\link{propreg}}.}
  \item{responses}{A matrix or a data frame with the rows of \code{data}, or the names of its columns. Each column is
    fitted to a formula with no left side, by default by maximum likelihood. The table then has a \code{qvalue} within
    each term, and the fits are not kept.}
  \item{trials}{With it, \code{responses} are counts of successes. It is a second such matrix, or one number for each row.}
  \item{by}{Columns whose groups are fitted apart. Terms are evaluated within each group.}
  \item{n_jobs}{The number of workers, or -1 for one on each core.}
  \item{keep_fits}{\code{FALSE} gives the table without the fits.}
  \item{seed}{Each fit's own seed comes from this and its name.}
}
\value{
  A data frame with a row for each fit and coefficient: the columns that say which fit it is, then \code{term},
  \code{estimate}, \code{se}, \code{lower}, \code{upper} and others. Its attributes \code{fits}, \code{errors} and \code{warnings}
  are lists by fit. A fit that fails draws a warning, and the rest go on.
}
\examples{
fit_many(I(mpg / 100) ~ wt, mtcars, "beta", by = "am", method = "ml", n_jobs = 1)
fit_many(~wt, mtcars, "beta", responses = mtcars[c("mpg", "qsec")] / 100, n_jobs = 1)
}
