\name{predict.propreg}
\alias{predict.propreg}
\alias{fitted.propreg}
\alias{simulate.propreg}
\alias{posterior_predict.propreg}
\alias{posterior_predict}
\alias{prior_predictive}
\title{Predictions and Simulated Responses}
\description{
  Terms are evaluated on new rows with the centres, knots and levels of the fit.
}
\usage{
\method{predict}{propreg}(object, newdata = NULL, type = "response", interval = "none",
        level = 0.95, population = FALSE, at = 0.5, se.fit = FALSE,
        re.form = NULL, allow.new.levels = FALSE, unseen = "error",
        draws = FALSE, elementwise = NULL, na.action = stats::na.pass, ...)
\method{simulate}{propreg}(object, nsim = 1, seed = NULL, newdata = NULL, re.form = NULL, ...)
prior_predictive(object, n, seed = NULL)
posterior_predict(object, ...)
\method{posterior_predict}{propreg}(object, newdata = NULL, ndraws = NULL, re.form = NULL,
        seed = NULL, ...)
}
\arguments{
  \item{object}{A fit from \code{\link{propreg}}.}
  \item{newdata}{A data frame; by default the fitted rows.}
  \item{type}{\code{"response"}, \code{"link"}, \code{"precision"}, \code{"variance"}, \code{"parameters"} or a parameter's
    name; \code{"quantile"}, \code{"probability"} or \code{"density"}, with \code{at}; or glmmTMB's \code{"conditional"},
    \code{"zprob"} and \code{"disp"}.}
  \item{interval}{\code{"none"}, \code{"confidence"}, or \code{"prediction"} for a new response.}
  \item{level}{The probability inside the interval.}
  \item{population}{\code{TRUE} averages over the group effects, and \code{"typical"} sets them to 0.}
  \item{at}{The probabilities of quantiles, or the responses at which to take a probability or a density.}
  \item{se.fit}{Whether to give standard errors too.}
  \item{re.form}{\code{NA} sets the group effects to 0 in a prediction, and draws new ones in a simulation.}
  \item{allow.new.levels}{A new level of a grouping is predicted from the population, with a warning unless this is \code{TRUE}.}
  \item{unseen}{\code{"nan"} gives \code{NA} for a new level of a factor, instead of an error.}
  \item{draws}{Whether to give a column for each draw.}
  \item{elementwise}{Whether \code{at} has one value for each row. By default it has, for a probability or a density, if
    its length is the number of rows.}
  \item{na.action}{By default a row with a missing covariate gives \code{NA}.}
  \item{nsim, n, ndraws}{The number of replicated responses; for \code{ndraws}, by default one for each draw.}
  \item{seed}{By default it is drawn from R's generator.}
  \item{\dots}{None: any further argument is an error.}
}
\value{
  \code{predict} gives a vector, a matrix, or with \code{se.fit} a list of \code{fit} and \code{se.fit}. \code{simulate}, and
  \code{prior_predictive} from the priors alone, give a data frame with a column for each replicate, and \code{posterior_predict} a matrix with a row for each. For counts,
  predictions are shares and replicates are successes.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
new <- data.frame(wt = 2:3, cyl = "6")
predict(fit, new, interval = "prediction")
predict(fit, new, "probability", at = 0.2)
posterior_predict(fit, new, ndraws = 3)
head(prior_predictive(update(fit, method = "nuts"), 3))
}
