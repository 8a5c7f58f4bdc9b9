# Methods for car, lmtest, sandwich and DHARMa.

# The fit as if it had only one submodel, whose coefficients then line up with its model matrix.
only <- function(object, model) {
  object$shown <- model
  object
}

Anova.propreg <- function(mod, type = "II", component = "mean", ...) {
  if (parameter_of(mod, component) != "mu") {
    refuse("car's Anova() takes the mean's terms. anova(fit) tests those of every formula.")
  }
  mod <- only(mod, "mean")
  utils::getS3method("Anova", "default", envir = asNamespace("car"))(mod, type = type, ...)
}

# A parameter on its boundary has no variance, and its NA would spread to hypotheses that leave it out.
linearHypothesis.propreg <- function(model, hypothesis.matrix, ..., vcov. = NULL) {
  unknown <- if (is.null(vcov.)) is.na(diag(vcov(model, complete = FALSE)))
  if (any(unknown)) {
    names <- names(coef(model, complete = FALSE))
    weights <- if (is.character(hypothesis.matrix)) car::makeHypothesis(names, hypothesis.matrix) else hypothesis.matrix
    if (any(rbind(weights)[, which(unknown)] != 0)) {
      refuse(toString(names[unknown]), " has no standard error to test it by.")
    }
    vcov. <- vcov(model, complete = FALSE)
    vcov.[is.na(vcov.)] <- 0
  }
  car::linearHypothesis.default(model, hypothesis.matrix, ..., vcov. = vcov.)
}

# The degrees of freedom of the fit's own tests: infinite, unless there are clusters.
test_df <- function(object) ask(object, "test_df")

coeftest.propreg <- function(x, vcov. = NULL, df = test_df(x), ...) lmtest::coeftest.default(x, vcov., df = df, ...)

coefci.propreg <- function(x, parm = NULL, level = 0.95, vcov. = NULL, df = test_df(x), ...) {
  lmtest::coefci.default(x, parm, level, vcov., df = df, ...)
}

estfun.propreg <- function(x, ...) {
  found <- ask(x, "scores")
  x$na.action <- NULL
  on_frame_rows(x, `colnames<-`(found$values, found$names))
}

# Never vcov(), which may be a sandwich already.
bread.propreg <- function(x, ...) {
  found <- ask(x, "inverse_information")
  structure(found$values, dimnames = list(found$names, found$names)) * (nrow(x$model) %or% nobs(x))
}

vcovHC.propreg <- function(x, type = "HC3", ...) vcov(x, type = if (identical(type, "HC")) "HC0" else type, ...)

getObservedResponse.propreg <- function(object, ...) observed_response(object)

# As for glmmTMB, each replicate has group effects of its own, unless re.form = NULL keeps the fitted ones.
getSimulations.propreg <- function(object, nsim = 1, type = c("normal", "refit"), re.form = NA, ...) {
  values <- replicates(object, nsim, re.form = re.form, ...)
  if (match.arg(type) == "normal") values else as.data.frame(values)
}

getFitted.propreg <- function(object, ...) predict(object, re.form = NA)[as.character(object$rows)]

getResiduals.propreg <- function(object, ...) residuals(object, "response")[as.character(object$rows)]

getPearsonResiduals.propreg <- function(object, ...) residuals(object, "pearson")[as.character(object$rows)]

getFixedEffects.propreg <- function(object, ...) coef(object, "mean")

getFamily.propreg <- function(object, ...) {
  family <- family(object)
  # DHARMa knows counts by the family's name.
  if (family_facts(object$family)$counts && object$family != "binomial") {
    family$family <- "betabinomial"
  }
  family
}

getRefit.propreg <- function(object, newresp, ...) {
  response <- with_frame(object)$model[[1]]
  if (is_call_to(object$formulas$formula[[2]], "interval")) {
    refuse("A fit to intervals cannot be refitted to exact values.")
  }
  if (is.matrix(response)) {
    response[object$used, ] <- cbind(newresp, rowSums(response)[object$used] - newresp)
  } else {
    response <- as_numbers(response)
    response[object$used] <- newresp /
      if (object$layout$trials_in_weights) object$model[["(weights)"]][object$used] else 1
  }
  object$model[[1]] <- response
  refitted(object, family = object$family)
}
