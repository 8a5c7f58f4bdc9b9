\name{outliers}
\alias{outliers}
\alias{residuals.propreg}
\alias{hatvalues.propreg}
\alias{cooks.distance.propreg}
\alias{plot.propreg}
\title{Outliers, Residuals and Influence}
\description{
  Which rows are unusual, and which move the fit.
}
\usage{
outliers(object)
\method{residuals}{propreg}(object, type = "quantile", seed = 0, newdata = NULL, ...)
\method{hatvalues}{propreg}(model, ...)
\method{cooks.distance}{propreg}(model, ...)
\method{plot}{propreg}(x, kind = "fit", ..., which = NULL)
}
\arguments{
  \item{object, model, x}{A fit from \code{\link{propreg}}.}
  \item{type}{\code{"quantile"}, \code{"response"}, or betareg's \code{"pearson"}, \code{"deviance"}, \code{"weighted"},
    \code{"sweighted"} and \code{"sweighted2"}, which are multiplied by the root of a row's weight.}
  \item{seed}{It places a row within a mass or a count.}
  \item{newdata}{Other rows, with their responses. Their quantile residuals are z-scores.}
  \item{kind}{A plot of the Python package, drawn as an image: \code{"fit"}, \code{"residuals"}, \code{"qq"}, \code{"means"},
    \code{"smooth"}, \code{"trace"} and others.}
  \item{which}{Instead, some of the six panels that betareg draws.}
  \item{\dots}{For \code{plot}, the options of that kind, with \code{variable} for the one along the axis; or with
    \code{which}, a residual's \code{type} and graphical parameters.}
}
\value{
  \code{outliers} gives a data frame by row: the \code{probability} of a mixture's outlier component, the
  \code{tail_probability} under the fit without the row, the quantile \code{residual}, the row's influence, and a
  \code{flag}. The others give a value for each row.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
head(outliers(fit))
sort(cooks.distance(fit), decreasing = TRUE)[1:3]
plot(fit, which = 4)
}
