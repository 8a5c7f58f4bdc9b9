# Knit one tutorial against the checkout's R package: Rscript knit.R SOURCE CHECKOUT FOLDER_OF_PAGES
local({
  arguments <- commandArgs(TRUE)
  name <- tools::file_path_sans_ext(basename(arguments[1]))
  dir.create("library")
  .libPaths(c(normalizePath("library"), .libPaths()))
  install.packages(file.path(arguments[2], "r", "propreg"), repos = NULL, type = "source", quiet = TRUE)
  invisible(file.copy(file.path(arguments[2], "data"), ".", recursive = TRUE))

  options(warn = 2, width = 100)
  knitr::opts_knit$set(root.dir = getwd(), base.dir = arguments[3])
  # With NA, warnings and messages go to stderr, where the build sees them, and not into the page.
  knitr::opts_chunk$set(
    error = FALSE, warning = NA, message = NA, comment = "", class.output = "text",
    fig.path = paste0("figures/", name, "_"), dpi = 80, fig.width = 6.4, fig.height = 4.4
  )
  page <- file.path(arguments[3], paste0(name, ".md"))
  invisible(knitr::knit(arguments[1], page, quiet = TRUE, envir = globalenv()))
})
