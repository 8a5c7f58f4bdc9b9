\name{propreg}
\alias{propreg}
\title{Fit a Regression for a Proportion}
\description{
  Fits by Bayesian sampling or by maximum likelihood, in the Python package propreg.
  Set \env{RETICULATE_PYTHON} to a Python that has it, before the first fit.
}
\usage{
propreg(formula, data, family = "vib", ..., subset, weights, offset, groups,
        priors = NULL, seed = NULL)
}
\arguments{
  \item{formula}{\code{y ~ x | z} gives phi the formula \code{~ z}, and \code{(1 | g)} is a group effect.}
  \item{data}{A data frame, a tibble or a named list. What it lacks is looked for in the formula's environment.
    Rows with a missing value in any formula are left out.}
  \item{family}{\code{"vib"}, \code{"fb"}, \code{"br"} or \code{"beta"} for a proportion; \code{"ordbeta"} for one
    with exact 0s and 1s; \code{"binomial"}, \code{"betabinomial"} or \code{"fbb"} for
    \code{cbind(successes, failures)}; \code{"stable"} or \code{"normal"} for any real number.}
  \item{\dots}{A formula for any parameter, such as \code{k_formula = ~ sex} or \code{zero_formula = ~ 1}, and the
    other arguments of the Python function: \code{method} (\code{"nuts"} or \code{"ml"}), \code{link},
    \code{bounds}, \code{cov_type}, \code{draws}, \code{tune}, \code{chains}, \code{cores}, \code{target_accept},
    \code{backend} and \code{progress}.}
  \item{subset}{The rows to use, evaluated in \code{data}.}
  \item{weights}{Frequency weights, evaluated in \code{data}, or a column's name. Rows of weight 0 are left out.}
  \item{offset}{Added to the mean's formula as \code{offset()}.}
  \item{groups}{Each row's cluster, for \code{cov_type = "cluster"}; given as \code{weights} is.}
  \item{priors}{\code{NULL} for weak defaults, \code{"published"}, or see \code{\link{prior_normal}}.}
  \item{seed}{The sampler's seed. By default it is drawn from R's generator, so \code{set.seed} repeats a fit.}
}
\details{
  Python evaluates the formulas, so they can call its list of R's functions and not the user's own.
  A mistake is an error of class \code{propreg_error}. Warnings have the class \code{propreg_warning}, and also
  \code{propreg_ConvergenceWarning} or \code{propreg_DataWarning}.
}
\value{
  A fit of class \code{propreg}, which \code{saveRDS} can store. See \code{\link{predict.propreg}} for its methods.
}
\examples{
\dontrun{
fit <- propreg(I(mpg / 100) ~ wt | hp, mtcars, family = "vib", seed = 1)
summary(fit)
}
}
