library(testthat)
library(propreg)

test_check("propreg")
