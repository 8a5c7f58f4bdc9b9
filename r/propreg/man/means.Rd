\name{means}
\alias{means}
\alias{contrasts}
\alias{marginal_effects}
\title{Adjusted Means, Contrasts and Marginal Effects}
\description{
  Tables in terms of the data's variables, whatever the terms make of them. Given anything but a fit,
  \code{contrasts} is \code{stats::\link[stats]{contrasts}}.
}
\usage{
means(object, variables, by = NULL, at = NULL, type = NULL, average = "grid", ...)
contrasts(x, ...)
marginal_effects(object, variables = NULL, by = NULL, at = NULL, level = 0.95, ...,
                 weights = NULL)
}
\arguments{
  \item{object, x}{A fit from \code{\link{propreg}}.}
  \item{variables}{Names, as text or as \code{~ a + b}. For effects also a list of changes, such as
    \code{list(x = c(2, 8), g = "pairwise")}; by default all variables.}
  \item{by}{Variables within whose levels the table is made. For effects, also another column or its values.}
  \item{at}{A list of values at which to hold variables.}
  \item{type}{As in \code{\link{predict.propreg}}. The average is taken on that scale.}
  \item{average}{\code{"grid"} is the reference grid of emmeans, and \code{"rows"} sets each fitted row to each level.}
  \item{level}{The probability inside an interval.}
  \item{weights}{What each row counts in the average: a column's name, its values, or \code{"trials"}.}
  \item{\dots}{\code{level}, \code{population}, \code{type}, and \code{q} for a quantile. \code{contrasts} takes \code{variables},
    \code{by}, \code{compare} (\code{"pairwise"}, \code{"reference"}, \code{"sequential"}, \code{"interaction"} or a named list of
    weights), \code{scale} (\code{"difference"}, \code{"ratio"} or \code{"odds_ratio"}) and \code{adjust} (\code{"tukey"},
    \code{"holm"} or \code{"fdr"}), and by name the other arguments of \code{means}.}
}
\value{
  A data frame: the columns that label each row, then \code{estimate}, \code{se}, \code{lower}, \code{upper}, and the
  \code{pvalue} or the posterior \code{probability} of the estimate's sign.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
means(fit, "cyl", at = list(wt = 3))
contrasts(fit, "cyl", scale = "odds_ratio", adjust = "tukey")
marginal_effects(fit)
}
