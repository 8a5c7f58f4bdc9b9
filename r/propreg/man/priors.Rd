\name{prior_normal}
\alias{prior_normal}
\alias{prior_student_t}
\alias{prior_lognormal}
\alias{prior_gamma}
\alias{prior_beta}
\alias{prior_uniform}
\alias{prior_published}
\title{Priors}
\description{
  For the \code{priors} of \code{\link{propreg}}: a list of these under the names that \code{coef} gives, in the
  units that it reports. \code{prior_published} stands alone, for all the priors of Di Brisco, Migliorati and
  Ongaro (2020).
}
\usage{
prior_normal(mean = 0, sd = 1)
prior_student_t(df, mean = 0, sd = 1)
prior_lognormal(mean = 0, sd = 1)
prior_gamma(shape, rate)
prior_beta(a, b)
prior_uniform(low = 0, high = 1)
prior_published(g = 0.001)
}
\arguments{
  \item{mean, sd}{Location and scale; of the logarithm for \code{prior_lognormal}.}
  \item{df}{Degrees of freedom.}
  \item{shape, rate}{Of the gamma distribution, whose mean is \code{shape / rate}.}
  \item{a, b}{Of the beta distribution, whose mean is \code{a / (a + b)}.}
  \item{low, high}{The ends of the range.}
  \item{g}{The shape and the rate of the gamma prior on a constant phi.}
}
\value{A description of the prior, which is checked when the model is fitted.}
\examples{
priors <- list(LBM = prior_normal(0, 0.1), "(phi)" = prior_gamma(2, 0.01))
}
