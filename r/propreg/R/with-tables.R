# Methods for broom, modelsummary and insight.

# modelsummary passes its own arguments on to these, so others are let through.
tidy.propreg <- function(x, conf.int = FALSE, conf.level = 0.95, exponentiate = FALSE, vcov = NULL, ...) {
  options <- list(level = 1 - alpha_of(conf.level), exponentiate = flag(exponentiate, "exponentiate"))
  table <- unpack_table(ask(x, "table", name = "tidy", options = options))
  table$statistic <- as.vector(member(x, "tvalues"))
  if (!is.null(vcov)) {
    table <- with_covariance(table, x, vcov, options)
  }
  blocks <- block_names(x$blocks)
  terms <- ifelse(
    blocks %in% c("mean", "groups"),
    names(x$coefficients),
    sub("^\\(\\w+\\)_", "", names(x$coefficients))
  )
  columns <- list(component = blocks, term = terms, estimate = table$estimate, std.error = table$se)
  if (x$method == "ml") {
    columns <- c(columns, list(statistic = table$statistic, p.value = table$pvalue))
  }
  if (flag(conf.int, "conf.int")) {
    columns <- c(columns, list(conf.low = table$lower, conf.high = table$upper))
  }
  new_frame(columns)
}

# The table with lmtest's errors, tests and intervals under another covariance.
with_covariance <- function(table, object, vcov, options) {
  if (options$exponentiate) {
    refuse("`exponentiate` and `vcov` do not go together. Refit with `cov_type` instead.")
  }
  covariance <- chosen_covariance(object, vcov)
  tests <- lmtest::coeftest(object, covariance)
  found <- cbind(tests[, 2:4, drop = FALSE], lmtest::coefci(object, level = options$level, vcov. = covariance))
  found <- found[match(names(object$coefficients), rownames(tests)), , drop = FALSE]
  found[is.na(table$statistic), 2:3] <- NA
  table[c("se", "statistic", "pvalue", "lower", "upper")] <- as.data.frame(unname(found))
  table
}

glance.propreg <- function(x, ...) {
  facts <- summary_table(x)
  r2 <- tryCatch(as.vector(member(x, "r2")), propreg_error = function(error) NA_real_)
  new_frame(without_nulls(list(
    pseudo.r.squared = if (x$method == "ml") r2,
    r.squared = if (x$method != "ml") r2,
    logLik = facts$loglik,
    AIC = facts$aic,
    BIC = facts$bic,
    df.residual = df.residual(x),
    nobs = nobs(x)
  )))
}

augment.propreg <- function(
  x,
  data = model.frame(x),
  newdata = NULL,
  type.predict = "response",
  type.residuals = "quantile",
  se_fit = FALSE,
  ...
) {
  no_more_arguments(...)
  table <- as.data.frame(newdata %or% data)
  if (is.null(newdata) && nrow(table) == nrow(x$model)) {
    x$na.action <- NULL
  }
  if (is.null(newdata) && length(x$na.action)) {
    class(x$na.action) <- "exclude"
  }
  predicted <- predict(x, newdata, type.predict, se.fit = flag(se_fit, "se_fit"))
  columns <- if (se_fit) list(.fitted = predicted$fit, .se.fit = predicted$se.fit) else list(.fitted = predicted)
  if (length(columns$.fitted) != nrow(table)) {
    refuse("`data` must have the rows that were fitted. For others give `newdata`.")
  }
  # A family or a method that has no such column leaves it out.
  if_any <- function(code) tryCatch(code, propreg_error = function(error) NULL)
  one_of(type.residuals, "type.residuals", residual_types)
  columns$.resid <- if_any(residuals(x, type.residuals, newdata = newdata))
  if (is.null(newdata)) {
    columns$.cooksd <- if_any(cooks.distance(x))
  }
  table[names(columns)] <- lapply(columns, unname)
  table
}

# modelsummary asks this first, and needs terms that differ: so they have their full names.
model_parameters.propreg <- function(model, ci = 0.95, exponentiate = FALSE, vcov = NULL, ...) {
  table <- tidy.propreg(model, TRUE, ci %or% 0.95, exponentiate, vcov)
  columns <- list(
    Parameter = names(model$coefficients),
    Coefficient = table$estimate,
    SE = table$std.error,
    CI = rep(ci %or% 0.95, nrow(table)),
    CI_low = table$conf.low,
    CI_high = table$conf.high,
    z = table$statistic,
    p = table$p.value,
    Component = components_of(model)
  )
  structure(new_frame(without_nulls(columns)), ci = ci, class = c("parameters_model", "data.frame"))
}

find_formula.propreg <- function(x, ...) {
  sides <- sides_of(with_frame(x)$formulas)
  is_group <- function(term) is_call_to(term, "(") && is_call_to(term[[2]], c("|", "||"))
  terms <- summands(sides$mu)
  groups <- lapply(Filter(is_group, terms), function(term) formula_of(list(term[[2]]), x$environment))
  others <- lapply(sides[-1], function(side) formula_of(list(side), x$environment))
  names(others) <- sub("^zero$", "zero_inflated", block_names(names(others)))
  conditional <- formula_of(
    list(response_of(x$formulas$formula), sum_of(Filter(Negate(is_group), terms)) %or% 1),
    x$environment
  )
  found <- c(
    list(
      conditional = conditional,
      random = if (length(groups) == 1) {
        groups[[1]]
      } else if (length(groups)) {
        groups
      }
    ),
    others
  )
  structure(without_nulls(found), class = c("insight_formula", "list"))
}

get_data.propreg <- function(x, ...) {
  data <- fitted_data(x)
  weights <- x$call[["weights"]]
  if (is.name(weights) || is_string(weights)) {
    data[[as.character(weights)]] <- stats::model.weights(x$model)
  }
  data
}

# insight's name for each coefficient's submodel.
components_of <- function(object) {
  known <- c(mean = "conditional", zero = "zero_inflated", groups = "random")
  blocks <- block_names(object$blocks)
  unname(ifelse(blocks %in% names(known), known[blocks], blocks))
}

in_component <- function(object, component) {
  components <- components_of(object)
  if (component %in% c("all", "full")) {
    components != "random"
  } else {
    components == sub("^location$", "conditional", component)
  }
}

find_parameters.propreg <- function(x, component = "all", flatten = FALSE, ...) {
  kept <- in_component(x, component)
  components <- components_of(x)[kept]
  if (flatten) {
    names(x$coefficients)[kept]
  } else {
    split(names(x$coefficients)[kept], factor(components, unique(components)))
  }
}

get_parameters.propreg <- function(x, component = "all", ...) {
  table <- data.frame(
    Parameter = names(x$coefficients),
    Estimate = unname(x$coefficients),
    Component = components_of(x)
  )
  table[in_component(x, component), ]
}

get_varcov.propreg <- function(x, component = "conditional", ...) {
  kept <- in_component(x, component)
  vcov(x, "full")[kept, kept, drop = FALSE]
}

model_info.propreg <- function(x, ...) {
  facts <- family_facts(x$family)
  # insight fills in its many flags for a glm with the same link, and those that differ are then set.
  stand_in <- structure(
    list(family = stats::gaussian(), formula = y ~ 1, call = quote(glm(y ~ 1))),
    class = c("glm", "lm")
  )
  unbounded <- x$link == "identity"
  utils::modifyList(
    insight::model_info(stand_in, verbose = FALSE),
    list(
      is_linear = unbounded,
      is_binomial = facts$counts,
      is_beta = !facts$counts && !unbounded,
      is_betabinomial = facts$counts && length(facts$parameters) > 1,
      is_logit = x$link == "logit",
      is_probit = x$link == "probit",
      is_mixed = "groups" %in% x$blocks,
      is_zero_inflated = "zero" %in% x$blocks,
      link_function = x$link,
      family = x$family,
      n_obs = nobs(x)
    )
  )
}

link_inverse.propreg <- function(x, ...) family(x)$linkinv

link_function.propreg <- function(x, ...) family(x)$linkfun

n_obs.propreg <- function(x, ...) nobs(x)
