\name{compare}
\alias{compare}
\alias{kfold}
\alias{kfold.propreg}
\alias{anova.propreg}
\title{Test Terms and Compare Fits}
\description{
  \code{anova} of one fit gives a Wald test for each term, and of several gives likelihood-ratio tests. \code{compare}
  ranks fits of the same rows by a criterion. \code{kfold} cross-validates by refitting.
}
\usage{
\method{anova}{propreg}(object, ..., type = 2, test = "Chisq")
compare(..., ic = NULL, k = NULL, groups = NULL, seed = NULL)
kfold(x, ...)
\method{kfold}{propreg}(x, k = 10, groups = NULL, seed = NULL, n_jobs = NULL, ...,
      K = k)
}
\arguments{
  \item{object, x}{A fit from \code{\link{propreg}}.}
  \item{\dots}{Fits, which \code{compare} also takes as one named list.}
  \item{type}{2 or 3, as in car. Neither depends on the factors' contrasts.}
  \item{test}{\code{"Chisq"}, or for several fits its other name, \code{"LRT"}.}
  \item{ic}{\code{"waic"}, \code{"loo"} or \code{"dic"} for Bayesian fits, \code{"aic"} or \code{"bic"} for the others, or
    \code{"kfold"} for either.}
  \item{k, K}{The number of folds.}
  \item{groups}{A column's name or its values. Each group is left out whole.}
  \item{n_jobs}{How many folds are fitted at once.}
  \item{seed}{It deals the rows into folds. By default it is drawn from R's generator.}
}
\value{
  A data frame. A criterion's \code{value} is on the deviance scale, with its \code{se} and the effective number of parameters
  \code{p_eff}. \code{compare} puts the best first, and adds \code{diff}, \code{diff_se} and \code{weight}. \code{kfold} has each
  row's part as the attribute \code{pointwise}.
}
\examples{
cars <- transform(mtcars, y = mpg / 100, cyl = factor(cyl))
fit <- propreg(y ~ log(wt) + cyl, cars, "beta", method = "ml")
small <- update(fit, . ~ . - cyl)
anova(fit)
anova(small, fit)
compare(small, fit)
kfold(fit, k = 4, seed = 1)
}
