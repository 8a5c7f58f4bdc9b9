print_call <- function(call) cat("\nCall:\n", paste(deparse(call), collapse = "\n"), "\n\n", sep = "")

print.propreg <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(x$call)
  cat(if (x$method == "ml") "Estimates" else "Posterior means", " (", x$family, ", ", x$link, " link):\n", sep = "")
  print(noquote(vapply(x$coefficients, format, "", digits = digits)), print.gap = 2, right = TRUE)
  if (!x$converged) cat("\nThe fit has not converged: see summary().\n")
  invisible(x)
}

summary.propreg <- function(object, level = 0.95, ...) {
  found <- ask(object, "summary", alpha = alpha_of(level))
  table <- replace(found$table, is.nan(found$table), NA)
  colnames(table) <- if (object$method == "ml") {
    c("Estimate", "Std. Error", "z value", "Pr(>|z|)")
  } else {
    c("Mean", "SD", tail_names(level), "Rhat", "ESS")
  }
  found$table <- NULL
  names(found$links) <- block_names(names(found$links))
  found$coefficients <- sapply(unique(block_names(object$blocks)), simplify = FALSE, function(block) {
    places <- submodel(object, block)
    `rownames<-`(table[places, , drop = FALSE], names(places))
  })
  facts <- c(unclass(object)[c("call", "family", "method", "converged", "missing")], nobs = nobs(object))
  structure(c(facts, found), class = "summary.propreg")
}

print.summary.propreg <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  print_call(x$call)
  cat("Family: ", x$title, "\nRows: ", x$nobs, sep = "")
  cat(if (x$missing) paste0(" (", x$missing, " left out for missing values)"), "\n", sep = "")
  for (block in names(x$coefficients)) {
    table <- x$coefficients[[block]]
    cat("\n", block, if (!is.null(x$links[[block]])) paste0(" (", x$links[[block]], " link)"), ":\n", sep = "")
    if (x$method == "ml") {
      stats::printCoefmat(table, digits = digits, na.print = "", signif.stars = FALSE)
    } else {
      table[, "ESS"] <- round(table[, "ESS"])
      print(table, digits = digits)
    }
  }
  lines <- if (x$method == "ml") {
    sprintf("Log-likelihood %.2f, AIC %.2f, BIC %.2f; %s standard errors.", x$loglik, x$aic, x$bic, x$cov_type)
  } else {
    c(sprintf("%d chains of %d draws, %d divergent. Priors:", x$chains, x$draws, x$divergences), unlist(x$priors))
  }
  writeLines(c("", strwrap(c(lines, unlist(x$notes)), exdent = 2)))
  invisible(x)
}
