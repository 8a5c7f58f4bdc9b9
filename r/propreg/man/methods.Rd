\name{predict.propreg}
\alias{predict.propreg}
\alias{coef.propreg}
\alias{vcov.propreg}
\alias{confint.propreg}
\alias{summary.propreg}
\alias{residuals.propreg}
\alias{simulate.propreg}
\alias{plot.propreg}
\alias{as_python}
\title{Methods for a Fit}
\description{
  A fit also has methods for \code{print}, \code{fitted}, \code{nobs} and \code{update}. One by maximum likelihood
  has \code{logLik}, \code{AIC} and \code{BIC}; a Bayesian one has \code{loo::waic}, \code{loo::loo} and
  \code{posterior::as_draws_df}.
}
\usage{
\method{coef}{propreg}(object, model = "full", ...)
\method{vcov}{propreg}(object, model = "full", ...)
\method{confint}{propreg}(object, parm, level = 0.95, ...)
\method{summary}{propreg}(object, level = 0.95, ...)
\method{predict}{propreg}(object, newdata = NULL, type = "response", interval = "none",
        level = 0.95, population = FALSE, at = 0.5, ...)
\method{residuals}{propreg}(object, type = "quantile", seed = 0, ...)
\method{simulate}{propreg}(object, nsim = 1, seed = NULL, newdata = NULL, ...)
\method{plot}{propreg}(x, kind = "fit", ...)
as_python(object)
}
\arguments{
  \item{object, x}{A fit from \code{\link{propreg}}.}
  \item{model}{\code{"full"}, \code{"mean"}, \code{"precision"}, \code{"groups"} or a parameter's name.}
  \item{parm}{Names or positions of coefficients; by default all.}
  \item{level}{The probability inside an interval.}
  \item{newdata}{A data frame; by default the fitted rows. A row with a missing covariate gives \code{NA}.}
  \item{type}{For \code{predict}: \code{"response"}, \code{"link"}, \code{"precision"}, \code{"variance"},
    \code{"quantile"} or a parameter's name. For \code{residuals}: \code{"quantile"}, \code{"pearson"} or
    \code{"response"}.}
  \item{interval}{\code{"none"}, \code{"confidence"}, or \code{"prediction"} for a new response.}
  \item{population}{Whether to average over the group effects.}
  \item{at}{The probabilities for \code{type = "quantile"}.}
  \item{nsim}{The number of replicated responses.}
  \item{seed}{A whole number. For residuals it places a row within a mass or a count.}
  \item{kind}{A kind of plot of the Python package. It is drawn as an image on the current device.}
  \item{\dots}{For \code{plot}, the options of that kind.}
}
\value{
  What the same methods of \code{lm} and \pkg{betareg} give. \code{as_python} gives the Python fit, for all else:
  \code{as_python(fit)$outliers()}.
}
