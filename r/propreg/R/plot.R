plot.propreg <- function(x, kind = "fit", ..., which = NULL) {
  if (is.numeric(kind)) {
    which <- kind
  }
  if (!is.null(which)) {
    if (!missing(kind) && !is.numeric(kind)) {
      refuse("Give `kind` or `which`, not both.")
    }
    return(diagnostic_plots(x, which, ...))
  }
  old <- graphics::par(mar = rep(0, 4))
  on.exit(graphics::par(old))
  options <- without_gaps(list(...))
  names(options)[names(options) == "variable"] <- "x"
  if (!is.null(options[["parameters"]])) {
    options$parameters <- python_names(x, options[["parameters"]])
  }
  picture <- ask(
    x,
    "picture",
    kind = kind,
    inches = graphics::par("fin"),
    options = options,
    .fit = in_user_variables(x, FALSE)
  )
  graphics::plot.new()
  graphics::plot.window(0:1, 0:1, xaxs = "i", yaxs = "i")
  graphics::rasterImage(grDevices::as.raster(picture), 0, 0, 1, 1)
  invisible(x)
}

# Python's names for parameters that go by R's. Others pass as they are.
python_names <- function(object, names) {
  places <- match(names, names(object$coefficients))
  as.list(ifelse(is.na(places), names, unlist(ask(object, "parameter_names"))[places]))
}

# The six panels that plot(which =) draws for betareg, on R's own device.
diagnostic_plots <- function(
  object,
  which,
  type = "quantile",
  main = NULL,
  sub.caption = "",
  ask = prod(graphics::par("mfcol")) < length(which) && grDevices::dev.interactive(),
  ...
) {
  if (!is.numeric(which) || !all(which %in% 1:6)) {
    refuse("`which` must be among the numbers 1 to 6.")
  }
  if (ask) {
    old <- grDevices::devAskNewPage(TRUE)
    on.exit(grDevices::devAskNewPage(old))
  }
  residuals <- residuals(object, type)
  label <- paste0("Residual (", type, ")")
  panel <- function(x, y, title, xlab, ylab, ...) {
    graphics::plot(x, y, main = main %or% title, sub = sub.caption, xlab = xlab, ylab = ylab, ...)
  }
  for (each in sort(unique(which))) {
    switch(
      each,
      panel(seq_along(residuals), residuals, "Residuals by row", "Row", label, ...),
      panel(seq_along(residuals), cooks.distance(object), "Cook's distance", "Row", "Cook's distance", type = "h", ...),
      panel(fitted(object), hatvalues(object), "Leverage", "Fitted value", "Leverage", ...),
      panel(predict(object, type = "link"), residuals, "Residuals by linear predictor", "Linear predictor", label, ...),
      {
        sizes <- sort(abs(residuals))
        quantiles <- stats::qnorm((1 + stats::ppoints(sizes)) / 2)
        panel(quantiles, sizes, "Half-normal plot", "Half-normal quantile", paste0("|", label, "|"), ...)
      },
      panel(
        fitted(object) + residuals(object, "response"),
        fitted(object),
        "Fitted against observed",
        "Observed",
        "Fitted",
        ...
      )
    )
    if (each %in% c(1, 4)) {
      graphics::abline(h = 0, lty = 3)
    } else if (each >= 5) {
      graphics::abline(0, 1, lty = 3)
    }
  }
  invisible(object)
}
