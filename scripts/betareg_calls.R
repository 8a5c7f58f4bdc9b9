# Run the examples and vignettes of the installed betareg, with propreg beside each of its calls of betareg():
#
#     Rscript scripts/betareg_calls.R
#
# Each call is repeated as propreg(..., family = "beta", method = "ml"), or with "xbetax" where betareg chooses that.
# It agrees if the names are the same and no coefficient differs by more than 0.02 of its standard error.
suppressPackageStartupMessages(library(betareg))
pdf(NULL)

scripts <- list()
for (page in tools::Rd_db("betareg")) {
  path <- tempfile()
  tools::Rd2ex(page, path, commentDonttest = FALSE)
  if (file.exists(path)) scripts[[tools:::.Rd_get_name(page)]] <- parse(path)
}
for (path in list.files(system.file("doc", package = "betareg"), "[.]R$", full.names = TRUE)) {
  scripts[[basename(path)]] <- parse(path)
}

verdicts <- list()
compared <- function(...) {
  call <- match.call(betareg::betareg)
  call[[1]] <- quote(betareg::betareg)
  theirs <- eval(call, parent.frame())
  if (!identical(sys.call()[[1]], quote(betareg))) {
    return(theirs)
  }
  swapped <- call
  swapped[[1]] <- quote(propreg::propreg)
  swapped[c("family", "method")] <- list(theirs$dist, "ml")
  verdict <- tryCatch(
    {
      ours <- coef(eval(swapped, parent.frame()))
      # betareg reports the logarithm of nu.
      if ("(nu)" %in% names(ours)) {
        ours <- c(ours[names(ours) != "(nu)"], "Log(nu)" = log(ours[["(nu)"]]))
      }
      distance <- max(abs(ours - coef(theirs)) / sqrt(diag(vcov(theirs))))
      if (!identical(names(ours), names(coef(theirs)))) {
        "other names"
      } else if (distance > 0.02) {
        sprintf("%.2g errors apart", distance)
      } else {
        "agrees"
      }
    },
    error = conditionMessage
  )
  verdicts[[length(verdicts) + 1]] <<- data.frame(source = source, call = deparse1(call), verdict = verdict)
  # So that a refit by update() is compared too.
  theirs$call[[1]] <- quote(betareg)
  theirs
}

# Mixtures, trees and the other packages' models take long, and fit nothing through the name betareg.
left_out <- c("betamix", "betatree", "bamlss", "q", "quit", "stop")
for (source in names(scripts)) {
  scope <- list2env(list(betareg = compared), parent = globalenv())
  for (line in scripts[[source]]) {
    if (any(left_out %in% all.names(line))) {
      next
    }
    try(suppressWarnings(suppressMessages(capture.output(eval(line, scope)))), silent = TRUE)
  }
}

verdicts <- do.call(rbind, verdicts)
others <- verdicts[verdicts$verdict != "agrees", ]
cat(sprintf("%s: %s\n    %s\n", others$source, others$call, others$verdict), sep = "")
cat(sprintf(
  "betareg %s: %d of %d calls agree.\n",
  packageVersion("betareg"),
  nrow(verdicts) - nrow(others),
  nrow(verdicts)
))
