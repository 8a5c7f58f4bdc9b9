\name{dpropreg}
\alias{dpropreg}
\alias{ppropreg}
\alias{qpropreg}
\alias{rpropreg}
\alias{dvib}
\alias{pvib}
\alias{qvib}
\alias{rvib}
\alias{dfb}
\alias{pfb}
\alias{qfb}
\alias{rfb}
\alias{dbr}
\alias{pbr}
\alias{qbr}
\alias{rbr}
\alias{dordbeta}
\alias{pordbeta}
\alias{qordbeta}
\alias{rordbeta}
\alias{dordvib}
\alias{pordvib}
\alias{qordvib}
\alias{rordvib}
\alias{dbetabinomial}
\alias{pbetabinomial}
\alias{qbetabinomial}
\alias{rbetabinomial}
\alias{dfbb}
\alias{pfbb}
\alias{qfbb}
\alias{rfbb}
\alias{dvibb}
\alias{pvibb}
\alias{qvibb}
\alias{rvibb}
\title{The Families as Distributions}
\description{
  Density, distribution function, quantile function and random draws. \code{dpropreg} and its fellows take any family
  by name, such as \code{"beta"}, \code{"xbetax"} or \code{"stable"}. At a mass or a count, the density is a probability.
}
\usage{
dpropreg(x, family, ..., log = FALSE)
ppropreg(q, family, ..., lower.tail = TRUE, log.p = FALSE)
qpropreg(u, family, ..., lower.tail = TRUE, log.p = FALSE)
rpropreg(n, family, ...)

dvib(x, mu, phi, p, k, log = FALSE)
pvib(q, mu, phi, p, k, lower.tail = TRUE, log.p = FALSE)
qvib(u, mu, phi, p, k, lower.tail = TRUE, log.p = FALSE)
rvib(n, mu, phi, p, k)

dfb(x, mu, phi, p, w, log = FALSE)
pfb(q, mu, phi, p, w, lower.tail = TRUE, log.p = FALSE)
qfb(u, mu, phi, p, w, lower.tail = TRUE, log.p = FALSE)
rfb(n, mu, phi, p, w)

dbr(x, mu, phi, alpha, log = FALSE)
pbr(q, mu, phi, alpha, lower.tail = TRUE, log.p = FALSE)
qbr(u, mu, phi, alpha, lower.tail = TRUE, log.p = FALSE)
rbr(n, mu, phi, alpha)

dordbeta(x, mu, phi, cut0, cut1, log = FALSE)
pordbeta(q, mu, phi, cut0, cut1, lower.tail = TRUE, log.p = FALSE)
qordbeta(u, mu, phi, cut0, cut1, lower.tail = TRUE, log.p = FALSE)
rordbeta(n, mu, phi, cut0, cut1)

dordvib(x, mu, phi, p, k, cut0, cut1, log = FALSE)
pordvib(q, mu, phi, p, k, cut0, cut1, lower.tail = TRUE, log.p = FALSE)
qordvib(u, mu, phi, p, k, cut0, cut1, lower.tail = TRUE, log.p = FALSE)
rordvib(n, mu, phi, p, k, cut0, cut1)

dbetabinomial(x, mu, phi, trials, log = FALSE)
pbetabinomial(q, mu, phi, trials, lower.tail = TRUE, log.p = FALSE)
qbetabinomial(u, mu, phi, trials, lower.tail = TRUE, log.p = FALSE)
rbetabinomial(n, mu, phi, trials)

dfbb(x, mu, phi, p, w, trials, log = FALSE)
pfbb(q, mu, phi, p, w, trials, lower.tail = TRUE, log.p = FALSE)
qfbb(u, mu, phi, p, w, trials, lower.tail = TRUE, log.p = FALSE)
rfbb(n, mu, phi, p, w, trials)

dvibb(x, mu, phi, p, k, trials, log = FALSE)
pvibb(q, mu, phi, p, k, trials, lower.tail = TRUE, log.p = FALSE)
qvibb(u, mu, phi, p, k, trials, lower.tail = TRUE, log.p = FALSE)
rvibb(n, mu, phi, p, k, trials)
}
\arguments{
  \item{x, q}{Values of the response; for counts, successes.}
  \item{u}{Probabilities.}
  \item{n}{The number of draws, which \code{set.seed} repeats.}
  \item{family}{A family's name.}
  \item{\dots}{Its parameters, by name. \code{zero} and \code{one} are the probabilities of masses at the bounds.}
  \item{mu, phi}{The mean, apart from any masses, and the precision.}
  \item{p}{The weight of the first component, which for the variance-inflated families is the wide one.}
  \item{k}{What the precision is multiplied by in the wide component.}
  \item{w}{The distance between the components of a flexible family, from 0 to 1.}
  \item{alpha}{The weight of the uniform part, as a share of the most that \code{mu} allows.}
  \item{cut0, cut1}{The cutpoints of the masses at 0 and 1, on the logit scale.}
  \item{trials}{The number of trials.}
  \item{log, log.p, lower.tail}{As in \code{\link{dbeta}}.}
}
\value{
  A numeric vector, as long as the longest argument.
}
\examples{
dvib(c(0.1, 0.3), mu = 0.3, phi = 50, p = 0.1, k = 0.2)
qordbeta(c(0.1, 0.5), mu = 0.3, phi = 10, cut0 = -2, cut1 = 2)
rpropreg(3, "beta", mu = 0.3, phi = 10, zero = 0.2)
}
