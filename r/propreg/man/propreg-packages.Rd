\name{propreg-packages}
\alias{propreg-packages}
\alias{as.array.propreg}
\alias{as.matrix.propreg}
\title{Other Packages That Take a Fit}
\description{
  \describe{
    \item{emmeans}{\code{component} chooses the parameter. A Bayesian fit gives its draws.}
    \item{marginaleffects}{Errors are by the delta method; for a Bayesian fit, from the posterior's covariance.}
    \item{car, lmtest}{\code{Anova}, \code{linearHypothesis}, \code{vif}, \code{coeftest}, \code{lrtest}, \code{waldtest}.}
    \item{sandwich}{\code{sandwich}, \code{vcovHC} and \code{vcovCL}, for a fit without group effects or smooths.}
    \item{broom, modelsummary}{\code{tidy}, \code{glance}, \code{augment} and \code{modelsummary}.}
    \item{ggeffects, ggplot2}{\code{ggpredict}, \code{ggemmeans} and \code{geom_smooth(method = propreg)}.}
    \item{DHARMa}{\code{simulateResiduals}, which warns of any class that is not on its own list.}
    \item{bayesplot, posterior, loo}{\code{pp_check}, the \code{mcmc_} plots, \code{as_draws_df}, \code{loo} and \code{waic}.
      \code{as.array} gives the draws: by maximum likelihood, those of the normal approximation.}
  }
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
if (requireNamespace("emmeans")) emmeans::emmeans(fit, ~cyl, type = "response")
if (requireNamespace("sandwich")) sandwich::vcovCL(fit, cluster = cars$gear)
}
