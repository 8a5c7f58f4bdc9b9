print_call <- function(call) cat("\nCall:\n", paste(deparse(call), collapse = "\n"), "\n\n", sep = "")

print.propreg <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(written_call(x))
  cat(if (x$method == "ml") "Estimates" else "Posterior means", " (", x$family, ", ", x$link, " link):\n", sep = "")
  print(noquote(vapply(coef(x), format, "", digits = digits)), print.gap = 2, right = TRUE)
  if (!x$converged) {
    cat("\nThe fit has not converged: see summary().\n")
  }
  invisible(x)
}

# Python's facts about the fit, and a `table` of all its coefficients.
summary_table <- function(object, level = 0.95) {
  found <- ask(object, "summary", alpha = alpha_of(level))
  found$table <- as_missing(found$table)
  colnames(found$table) <- if (object$method == "ml") {
    letter <- if (is.finite(found$df)) "t" else "z"
    c("Estimate", "Std. Error", paste(letter, "value"), paste0("Pr(>|", letter, "|)"))
  } else {
    c("Mean", "SD", tail_names(level), "Rhat", "ESS")
  }
  found
}

summary.propreg <- function(object, level = 0.95, phi = NULL, ...) {
  no_more_arguments(...)
  found <- summary_table(object, level)
  table <- found$table
  found$table <- NULL
  if (found$has_smooths) {
    found$smooths <- smooths(object)
  }
  blocks <- if (flag(phi %or% is.null(object$shown), "phi")) unique(block_names(object$blocks)) else "mean"
  names(found$links) <- block_names(names(found$links))
  found$coefficients <- sapply(blocks, simplify = FALSE, function(block) {
    places <- submodel(object, block)
    `rownames<-`(table[places, , drop = FALSE], names(places))
  })
  facts <- c(
    call = written_call(object),
    unclass(object)[c("family", "method", "converged", "missing")],
    nobs = nobs(object)
  )
  structure(c(facts, found), class = "summary.propreg")
}

print.summary.propreg <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(x$call)
  cat("Family: ", x$title, "\nRows: ", x$nobs, sep = "")
  cat(if (x$missing) paste0(" (", x$missing, " left out for missing values)"), "\n", sep = "")
  for (block in names(x$coefficients)) {
    table <- x$coefficients[[block]]
    if (block == "mean") {
      table <- table[!rownames(table) %in% x$folded, , drop = FALSE]
    }
    cat("\n", block, if (!is.null(x$links[[block]])) paste0(" (", x$links[[block]], " link)"), ":\n", sep = "")
    if (x$method == "ml") {
      stats::printCoefmat(table, digits = digits, na.print = "", signif.stars = FALSE)
    } else {
      table[, "ESS"] <- round(table[, "ESS"])
      print(table, digits = digits)
    }
  }
  if (length(x$folded)) {
    cat("\nThe ", length(x$folded), " coefficients from ", x$folded[[1]], " on are not shown: see coef().\n", sep = "")
  }
  if (x$has_smooths) {
    cat("\nsmooths:\n")
    print(x$smooths, digits = digits, row.names = FALSE)
  }
  lines <- if (x$method == "ml") {
    c(
      sprintf("Log-likelihood %.2f, AIC %.2f, BIC %.2f.", x$loglik, x$aic, x$bic),
      paste0("Method: ", x$estimator, ", with ", x$cov_type, " standard errors.")
    )
  } else {
    c(sprintf("%d chains of %d draws, %d divergent. Priors:", x$chains, x$draws, x$divergences), unlist(x$priors))
  }
  writeLines(c("", strwrap(c(unlist(x$about), lines, unlist(x$notes)), exdent = 2)))
  invisible(x)
}
