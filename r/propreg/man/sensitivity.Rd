\name{sensitivity}
\alias{sensitivity}
\title{How Far Chosen Rows Move a Fit}
\description{
  Drops or contaminates rows, refits under several families, and reports how far each fit moves.
}
\usage{
sensitivity(object, rows, delta = NULL, values = NULL, families = NULL,
            variable = NULL)
}
\arguments{
  \item{object}{A fit from \code{\link{propreg}}.}
  \item{rows}{Positions among the fitted rows, row names, or \code{TRUE} and \code{FALSE}. Without \code{delta} or
    \code{values} they are dropped.}
  \item{delta}{Factors between 0 and 1 by which to move their responses.}
  \item{values}{Responses to put in their place.}
  \item{families}{By default all that take this kind of response.}
  \item{variable}{The covariate along which the curves are compared.}
}
\value{
  A data frame by family and change. \code{max_shift_sd} is the largest move of a coefficient of the mean, in its
  standard deviations. The attribute \code{coefficients} has every move, and \code{notes} what a family had no use for.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
sensitivity(fit, "Fiat 128", values = 0.9, families = c("beta", "vib"))
}
