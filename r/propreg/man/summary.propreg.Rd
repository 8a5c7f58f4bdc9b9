\name{summary.propreg}
\alias{summary.propreg}
\alias{coef.propreg}
\alias{vcov.propreg}
\alias{confint.propreg}
\alias{logLik.propreg}
\alias{deviance.propreg}
\alias{df.residual.propreg}
\alias{nobs.propreg}
\alias{weights.propreg}
\alias{family.propreg}
\alias{formula.propreg}
\alias{terms.propreg}
\alias{model.frame.propreg}
\alias{model.matrix.propreg}
\alias{update.propreg}
\alias{print.propreg}
\alias{extractAIC.propreg}
\alias{add1.propreg}
\title{Coefficients, Their Uncertainty, and the Model}
\description{
  A fit also has methods for \code{print}, \code{nobs}, \code{df.residual}, \code{weights}, \code{family}, \code{formula} and
  \code{model.frame}. One by maximum likelihood has \code{logLik}, \code{AIC}, \code{BIC}, \code{deviance} (which is -2 times
  the log-likelihood), \code{drop1}, \code{add1} and \code{step}. \code{update} changes each part of \code{y ~ x | z} alone.
}
\usage{
\method{summary}{propreg}(object, level = 0.95, phi = NULL, ...)
\method{coef}{propreg}(object, model = NULL, complete = TRUE, ...)
\method{vcov}{propreg}(object, model = NULL, type = NULL, complete = TRUE, ...)
\method{confint}{propreg}(object, parm, level = 0.95, method = NULL, ...)
\method{terms}{propreg}(x, model = "mean", ...)
\method{model.matrix}{propreg}(object, model = "mean", data = NULL, ...)
}
\arguments{
  \item{object, x}{A fit from \code{\link{propreg}}.}
  \item{level}{The probability inside an interval.}
  \item{phi}{\code{FALSE} shows the mean's coefficients alone.}
  \item{model}{\code{"full"}, \code{"mean"}, \code{"precision"}, \code{"groups"} or a parameter's name.}
  \item{complete}{Whether to list aliased coefficients, as \code{NA}.}
  \item{type}{Another covariance of a fit by maximum likelihood: \code{"expected"}, \code{"HC0"}, \code{"HC1"} or \code{"HC3"}.}
  \item{parm}{Names or positions of coefficients; by default all.}
  \item{method}{\code{"wald"}, or \code{"profile"} for a fit by maximum likelihood.}
  \item{data}{Other rows than the fitted ones.}
  \item{\dots}{None: any further argument is an error.}
}
\value{
  What the same methods of \code{lm} and \pkg{betareg} give. The terms and the matrix leave out group effects and smooths.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
summary(fit)
confint(fit, "log(wt)", method = "profile")
vcov(fit, "mean", type = "HC0")
drop1(fit, test = "Chisq")
update(fit, . ~ . | hp)
}
