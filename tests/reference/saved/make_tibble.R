# Write tibble.rds, which has a gap in each kind of column: `Rscript make_tibble.R` in this folder.
saveRDS(tibble::tibble(
  y = c(NA, 0.2, 0.3, 0.4),
  count = c(1L, NA, 2L, 4L),
  flag = c(TRUE, FALSE, NA, TRUE),
  text = c("\u00e9", "NA", "b", NA),
  dose = ordered(c("high", NA, "low", "low"), c("low", "high")),
  day = as.Date("2020-01-01") + 0:3
), "tibble.rds")
