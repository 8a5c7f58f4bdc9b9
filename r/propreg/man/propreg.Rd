\name{propreg}
\alias{propreg}
\title{Fit a Regression for a Proportion}
\description{
  Fits by Bayesian sampling or by maximum likelihood. R evaluates the formulas' terms as \code{lm} does, and the Python
  package propreg does the statistics. The first fit sets Python up, unless reticulate finds an environment of yours.
}
\usage{
propreg(formula, data, family = NULL, ..., subset, weights, na.action, offset,
        groups, contrasts = NULL, priors = NULL, seed = NULL)
}
\arguments{
  \item{formula}{\code{y ~ x | z} gives phi the formula \code{~ z}, \code{(1 | g)} is a group effect, and \code{s(x)} and
    \code{te(x, z)} are smooths. The response may be \code{cbind(successes, failures)} or \code{interval(low, high)}.}
  \item{data}{A data frame or a named list. What it lacks is looked for in the formula's environment.}
  \item{family}{By default the robust family that suits the response. \code{"vib"}, \code{"fb"}, \code{"br"} or \code{"beta"} for a
    proportion; \code{"ordvib"}, \code{"ordbeta"}, \code{"xbetax"} or \code{"fractional"} for one with 0s and 1s;
    \code{"vibb"}, \code{"binomial"}, \code{"betabinomial"} or \code{"fbb"} for counts; \code{"stable"} or
    \code{"normal"} for any number. Or a family object, such as \code{binomial("probit")}.}
  \item{\dots}{A formula for any parameter, such as \code{k_formula = ~ sex} or \code{zero_formula = ~ 1}, and the
    other arguments of the Python function: \code{method} (\code{"nuts"} or \code{"ml"}), \code{link}, \code{bounds},
    \code{max_outliers}, \code{group_law}, \code{weight_type}, \code{bias}, \code{cov_type}, \code{draws}, \code{tune},
    \code{chains}, \code{cores}, \code{target_accept}, \code{backend} and \code{progress}. Also the spellings under Details.}
  \item{subset, na.action, offset, contrasts}{As in \code{\link{lm}}.}
  \item{weights}{Evaluated in \code{data}, or a column's name. Whole weights count rows, and others are sampling weights.
    For a family of counts and a response such as \code{s / n}, they are the trials, as in \code{glm}.}
  \item{groups}{Each row's cluster, for \code{cov_type = "cluster"}; given as \code{weights} is. For two clusterings write
    \code{~ a + b}.}
  \item{priors}{\code{NULL} for weak defaults, \code{"published"}, or see \code{\link{prior_normal}}.}
  \item{seed}{The sampler's seed. By default it is drawn from R's generator, so \code{set.seed} repeats a fit.}
}
\details{
  These arguments of other packages work: betareg's \code{type}, \code{link.phi}, \code{hessian}, \code{phi} and \code{dist};
  glmmTMB's \code{dispformula} and \code{ziformula}; and FlexReg's \code{type}, \code{link.mu}, \code{zero.formula},
  \code{one.formula} and \code{n.chain}. For others, such as \code{n.iter}, the error says what to write.

  A mistake is an error of class \code{propreg_error}. Warnings have the class \code{propreg_warning}, and one of
  \code{propreg_ConvergenceWarning}, \code{propreg_DataWarning} and \code{propreg_ArgumentWarning}.
}
\value{
  A fit of class \code{propreg}, which \code{saveRDS} can store. See \code{\link{summary.propreg}},
  \code{\link{predict.propreg}}, \code{\link{means}} and \link{propreg-packages} for what to do with it.
}
\examples{
cars <- transform(mtcars, y = mpg / 100)
summary(propreg(y ~ log(wt), cars, seed = 1))
propreg(y ~ poly(wt, 2) | hp, cars, "beta", method = "ml", subset = hp < 300)
}
