fit_many <- function(
  formula,
  data,
  family = NULL,
  ...,
  responses = NULL,
  trials = NULL,
  by = NULL,
  subset,
  weights,
  na.action,
  offset,
  groups,
  contrasts = NULL,
  priors = NULL,
  n_jobs = -1,
  keep_fits = TRUE,
  seed = NULL
) {
  call <- match.call()
  caller <- parent.frame()
  beside <- as.list(call)[intersect(c("subset", "weights", "offset", "groups"), names(call))]
  if (missing(na.action)) {
    na.action <- getOption("na.action")
  }
  options <- list(...)
  prepare <- function(formula, data, family) {
    if (!is.null(responses)) {
      formula <- with_row_as_response(formula, caller)
    }
    prepared(formula, data, c(list(family = family), options), beside, na.action, contrasts, caller)
  }
  shared <- list(
    priors = pack_priors(priors),
    n_jobs = n_jobs,
    keep_fits = flag(keep_fits, "keep_fits"),
    seed = seed_or_drawn(seed)
  )

  if (!is.null(responses)) {
    data <- as.data.frame(as_frame(data, "data"))
    shared$responses <- response_matrix(responses, "responses", data)
    shared$trials <- if (!is.null(trials)) response_matrix(trials, "trials", data)
    data[unlist(Filter(is.character, list(responses, trials)))] <- NULL
    data[[response_row]] <- seq_len(nrow(data))
  } else if (!is.null(trials)) {
    refuse("`trials` goes with `responses`. For one response of counts, write prop(successes, trials).")
  }

  parts <- data_parts(data, call$data, variable_names(by))
  formulas <- choices(formula, "formula", function(each) code_text(as_formula(each, "formula", caller)))
  families <- choices(family, "family", function(each) with_family_name(list(family = each))$family)
  grid <- expand.grid(family = seq_along(families), formula = seq_along(formulas), part = seq_along(parts))
  tasks <- lapply(seq_len(nrow(grid)), function(i) {
    part <- parts[[grid$part[i]]]
    formula <- formulas[[grid$formula[i]]]
    family <- families[[grid$family[i]]]
    own <- as.list(call)[setdiff(names(call), c("by", "n_jobs", "keep_fits"))]
    own[c("formula", "data", "family")] <- list(formula$value, part$written, family$value)
    list(
      key = c(part$key, formula$key, family$key),
      call = as.call(c(quote(propreg), own[nzchar(names(own))])),
      model = tryCatch(prepare(formula$value, part$data, family$value), propreg_error = identity)
    )
  })
  names(tasks) <- make.unique(vapply(
    tasks,
    function(task) paste(c(lapply(task$key, as.character), if (!length(task$key)) "fit"), collapse = "."),
    ""
  ))
  gathered(tasks, shared)
}

# One formula or family, or several, each with its `value` and its part of the `key`.
choices <- function(given, argument, label) {
  is_several <- (is.list(given) && !inherits(given, "family")) || (is.character(given) && length(given) != 1)
  if (!is_several) {
    return(list(list(value = given)))
  }
  if (!length(given)) {
    refuse("`", argument, "` is empty. Give at least one.")
  }
  labels <- names(given) %or% vapply(given, label, "")
  unname(Map(function(value, name) list(value = value, key = stats::setNames(list(name), argument)), given, labels))
}

# Each data set's groups, with the `data`, the code that gives them, and their part of the `key`.
data_parts <- function(data, written, by) {
  sets <- list(list(data = data, written = written))
  if (!is.data.frame(data) && is.list(data) && length(data) && all(vapply(data, is.data.frame, TRUE))) {
    sets <- lapply(seq_along(data), function(i) {
      list(data = data[[i]], written = call("[[", written, i), key = list(data = names(data)[i] %or% i))
    })
  }
  if (is.null(by)) {
    return(sets)
  }
  if (!is.character(by)) {
    refuse("`by` takes the names of columns of `data`.")
  }
  unlist(
    recursive = FALSE,
    lapply(sets, function(set) {
      frame <- as.data.frame(as_frame(set$data, "data"))
      for (name in setdiff(by, names(frame))) {
        refuse_unknown("column of `data`", name, names(frame))
      }
      if (lost <- sum(!stats::complete.cases(frame[by]))) {
        caution(lost, " rows have no value of ", toString(by), ", and so are in none of the fits.")
      }
      lapply(unname(split(seq_len(nrow(frame)), frame[by], drop = TRUE, lex.order = TRUE, sep = "\r")), function(rows) {
        key <- as.list(frame[rows[1], by, drop = FALSE])
        tests <- Map(
          function(name, value) call("==", as.name(name), if (is.object(value)) as.character(value) else value),
          by,
          key
        )
        list(
          data = structure(frame[rows, , drop = FALSE], not_in_dot = by),
          key = c(set$key, key),
          written = call("subset", set$written, Reduce(function(left, right) call("&", left, right), tests))
        )
      })
    })
  )
}

# The column that is given to the data, so that after `subset` and `by` each row knows its row of `responses`.
response_row <- "(row of responses)"

# `responses` or `trials` as a matrix of numbers with the rows of the data.
response_matrix <- function(given, argument, data) {
  if (is.character(given)) {
    for (name in setdiff(given, names(data))) {
      refuse_unknown("column of `data`", name, names(data))
    }
    given <- data[given]
  }
  if (length(given) == 1 && is.numeric(given)) {
    given <- rep(given, nrow(data))
  }
  given <- as.matrix(given)
  if (!(is.numeric(given) || is.logical(given)) || nrow(given) != nrow(data) || !ncol(given)) {
    refuse("`", argument, "` must be a matrix or a data frame of numbers, with the ", nrow(data), " rows of `data`.")
  }
  if (argument == "responses" && is.null(colnames(given))) {
    colnames(given) <- seq_len(ncol(given))
  }
  `storage.mode<-`(given, "double")
}

with_row_as_response <- function(formula, env) {
  formula <- as_formula(formula, "formula", env)
  if (length(formula) == 3) {
    refuse("With `responses` the formula has no left side. Write it as ~ case + age.")
  }
  # Two columns, so that no family takes it for a share of trials.
  formula_of(list(call("cbind", as.name(response_row), 0), formula[[2]]), environment(formula))
}

# One parallel call for tasks that Python sees as the same model.
fit_alike <- function(tasks, requests, shared) {
  first <- requests[[1]]
  found <- python(
    "many",
    formula = first$formula,
    tables = lapply(requests, `[[`, "table"),
    priors = shared$priors,
    options = c(first$options, shared[c("n_jobs", "seed")]),
    keep_fits = shared$keep_fits,
    .aliases = tasks[[1]]$model$aliases
  )
  as_r_fit <- function(task, fit) as_fit(c(task$model, list(call = task$call, priors = shared$priors)), fit)
  found$fits <- Map(as_r_fit, tasks[names(found$fits)], found$fits)
  found$table <- unpack_table(found$table)
  found
}

# One call for all the responses of one task.
fit_responses <- function(tasks, requests, shared) {
  model <- tasks[[1]]$model
  rows <- model$model[[1]][, 1]
  responses <- shared$responses[rows, , drop = FALSE]
  trials <- shared$trials
  if (!is.null(trials)) {
    trials <- trials[rows, if (ncol(trials) == 1) rep(1, ncol(responses)) else TRUE, drop = FALSE]
  }
  sides <- list(formula_of(list(model$formulas$formula[[3]]), model$environment))
  found <- python(
    "many_responses",
    formula = python_formulas(sides, model$layout)[[1]],
    table = requests[[1]]$table,
    responses = responses,
    labels = as.list(colnames(responses)),
    trials = trials,
    priors = shared$priors,
    options = c(requests[[1]]$options, shared[c("n_jobs", "seed")]),
    .aliases = model$aliases
  )
  prefix <- if (length(tasks[[1]]$key)) paste0(names(tasks), ".")
  for (part in c("errors", "warnings")) {
    names(found[[part]]) <- paste0(prefix, names(found[[part]]), recycle0 = !is.null(prefix))
  }
  found$table <- unpack_table(found$table)
  found$table$data <- rep(names(tasks), nrow(found$table))
  found
}

# Fit the tasks, and join what they give.
gathered <- function(tasks, shared) {
  if (is.null(session$has_workers) && !identical(as.double(shared$n_jobs), 1)) {
    session$has_workers <- TRUE
    reg.finalizer(session, function(session) python("stop_workers"), onexit = TRUE)
  }
  failed <- vapply(tasks, function(task) inherits(task$model, "error"), TRUE)
  errors <- lapply(tasks[failed], function(task) conditionMessage(task$model))
  requests <- lapply(tasks[!failed], function(task) request_of(task$model))
  alike <- is.null(shared$responses)
  kinds <- if (alike) {
    vapply(requests, function(request) code_text(request[c("formula", "options")]), "")
  } else {
    names(requests)
  }
  results <- list()
  for (same in split(as.character(names(requests)), factor(kinds, unique(kinds)))) {
    found <- tryCatch(
      (if (alike) fit_alike else fit_responses)(tasks[same], requests[same], shared),
      propreg_error = conditionMessage
    )
    if (is.character(found)) errors[same] <- found else results <- c(results, list(found))
  }
  if (!length(results)) {
    refuse(errors[[1]])
  }
  # Python has warned of the fits that failed within a call.
  if (length(errors)) {
    caution(length(errors), " fits failed and are not in the table. The first: ", errors[[1]])
  }
  joined <- function(part) do.call(c, c(list(list()), lapply(results, `[[`, part)))
  fits <- joined("fits")
  structure(
    keyed_table(lapply(results, `[[`, "table"), tasks),
    fits = fits[intersect(names(tasks), names(fits))],
    errors = c(errors, joined("errors")),
    warnings = joined("warnings")
  )
}

# The tables in the order of the tasks, with each task's key in place of its name.
keyed_table <- function(tables, tasks) {
  names <- unique(unlist(lapply(tables, names)))
  table <- do.call(
    rbind,
    lapply(tables, function(each) replace(each, setdiff(names, names(each)), list(rep(NA, nrow(each)))))
  )
  table <- table[order(match(table$data, names(tasks))), , drop = FALSE]
  keys <- sapply(names(tasks[[1]]$key), simplify = FALSE, function(name) {
    do.call(c, lapply(unname(tasks), function(task) task$key[[name]]))[match(table$data, names(tasks))]
  })
  columns <- c(keys, table[names(table) != "data"])
  new_frame(stats::setNames(columns, rev(make.unique(rev(names(columns))))))
}
