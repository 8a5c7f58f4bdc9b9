\name{as_python}
\alias{as_python}
\title{The Python Fit}
\description{
  For what R has no function, such as \code{diagnostics()}, or \code{save()} for use from Python.
}
\usage{
as_python(object)
}
\arguments{
  \item{object}{A fit from \code{\link{propreg}}.}
}
\value{
  A reticulate object. A file that it saves can predict without R if Python reads the formula as R did. Otherwise new
  rows must bring a column for each term, under the term's name.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
as_python(fit)$sav()
}
