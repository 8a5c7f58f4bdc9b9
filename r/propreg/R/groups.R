# Group effects, in the shapes of lme4.

fixef.propreg <- function(object, model = "mean", ...) coef(object, model, ...)

ranef.propreg <- function(object, condVar = FALSE, ...) {
  no_more_arguments(...)
  table <- group_effects(object)
  by_grouping <- split(table, factor(table$group, unique(table$group)))
  lapply(by_grouping, function(each) {
    wide <- function(column) {
      terms <- split(each[[column]], factor(each$term, unique(each$term)))
      new_frame(terms, each$level[each$term == each$term[1]])
    }
    structure(wide("estimate"), sd = if (flag(condVar, "condVar")) wide("sd"))
  })
}

group_effects <- function(object) unpack_table(ask(checked_fit(object), "group_effects"))

VarCorr.propreg <- function(x, sigma = 1, ...) {
  no_more_arguments(...)
  if (!identical(as.double(sigma), 1)) {
    refuse("`sigma` is for lme(). Leave it out.")
  }
  found <- ask(x, "group_covariances")
  matrices <- lapply(found, function(each) {
    terms <- unlist(each$terms)
    named <- function(matrix) structure(as_missing(matrix), dimnames = list(terms, terms))
    structure(
      named(each$covariance),
      stddev = stats::setNames(as.vector(each$sds), terms),
      correlation = named(each$correlation)
    )
  })
  structure(stats::setNames(matrices, make.unique(vapply(found, `[[`, "", "name"))), class = "VarCorr.propreg")
}

as.data.frame.VarCorr.propreg <- function(x, row.names = NULL, optional = FALSE, ...) {
  parts <- Map(
    function(group, covariance) {
      terms <- rownames(covariance)
      pairs <- which(lower.tri(covariance), arr.ind = TRUE)
      data.frame(
        grp = group,
        var1 = c(terms, terms[pairs[, 2]]),
        var2 = c(rep(NA, length(terms)), terms[pairs[, 1]]),
        vcov = c(diag(covariance), covariance[pairs]),
        sdcor = c(attr(covariance, "stddev"), attr(covariance, "correlation")[pairs])
      )
    },
    names(x),
    x
  )
  `row.names<-`(do.call(rbind, parts) %or% data.frame(), row.names)
}

print.VarCorr.propreg <- function(x, digits = max(3, getOption("digits") - 3), ...) {
  table <- as.data.frame(x)
  if (!nrow(table)) {
    cat("The fit has no group effects.\n")
    return(invisible(x))
  }
  what <- ifelse(is.na(table$var2), paste0("sd(", table$var1, ")"), paste0("cor(", table$var1, ", ", table$var2, ")"))
  print(data.frame(Group = table$grp, Parameter = what, Estimate = table$sdcor), digits = digits, row.names = FALSE)
  invisible(x)
}
