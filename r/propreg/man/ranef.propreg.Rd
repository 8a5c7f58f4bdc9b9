\name{ranef.propreg}
\alias{ranef.propreg}
\alias{ranef}
\alias{fixef}
\alias{VarCorr}
\alias{smooths}
\alias{fixef.propreg}
\alias{VarCorr.propreg}
\title{Group Effects and Smooths}
\description{
  The generics are those of nlme, lme4 and glmmTMB.
}
\usage{
\method{fixef}{propreg}(object, model = "mean", ...)
\method{ranef}{propreg}(object, condVar = FALSE, ...)
\method{VarCorr}{propreg}(x, sigma = 1, ...)
smooths(object)
}
\arguments{
  \item{object, x}{A fit from \code{\link{propreg}}.}
  \item{model}{\code{"mean"}, \code{"precision"}, \code{"zero"} or another parameter's name.}
  \item{condVar}{Whether to give the effects' standard deviations, as each table's attribute \code{sd}.}
  \item{sigma}{It must be 1.}
  \item{\dots}{None: any further argument is an error.}
}
\value{
  \code{fixef} gives a named vector, and \code{ranef} a data frame by level for each grouping. \code{VarCorr} gives a covariance
  matrix for each group term, with the attributes \code{stddev} and \code{correlation}. \code{smooths} gives a data frame with
  each smooth's effective degrees of freedom and its test.
}
\examples{
chicks <- transform(ChickWeight, share = weight / 500)
fit <- propreg(share ~ s(Time, k = 5) + Diet + (1 | Chick), chicks, "beta", method = "ml")
fixef(fit)
head(ranef(fit)$Chick)
VarCorr(fit)
smooths(fit)
}
