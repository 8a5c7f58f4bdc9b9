\name{fit_many}
\alias{fit_many}
\title{Many Fits in One Call}
\description{
  Fits every combination of data sets, groups, formulas and families, in parallel.
}
\usage{
fit_many(formula, data, family = NULL, ..., by = NULL, subset, weights, na.action,
         offset, groups, contrasts = NULL, priors = NULL, n_jobs = -1,
         keep_fits = TRUE, seed = NULL)
}
\arguments{
  \item{formula, data, family}{As in \code{\link{propreg}}, or a list of such.}
  \item{\dots, subset, weights, na.action, offset, groups, contrasts, priors}{As in \code{\link{propreg}}.}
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
}
