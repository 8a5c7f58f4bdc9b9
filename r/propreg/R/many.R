fit_many <- function(
  formula,
  data,
  family = NULL,
  ...,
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
    prepared(formula, data, c(list(family = family), options), beside, na.action, contrasts, caller)
  }
  shared <- list(
    priors = pack_priors(priors),
    n_jobs = n_jobs,
    keep_fits = flag(keep_fits, "keep_fits"),
    seed = seed_or_drawn(seed)
  )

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

# Fit the tasks, in one parallel call for all that Python sees as the same model.
gathered <- function(tasks, shared) {
  if (is.null(session$has_workers) && !identical(as.double(shared$n_jobs), 1)) {
    session$has_workers <- TRUE
    reg.finalizer(session, function(session) python("stop_workers"), onexit = TRUE)
  }
  failed <- vapply(tasks, function(task) inherits(task$model, "error"), TRUE)
  if (all(failed)) {
    stop(tasks[[1]]$model)
  }
  result <- list(
    fits = list(),
    errors = lapply(tasks[failed], function(task) conditionMessage(task$model)),
    warnings = list()
  )
  requests <- lapply(tasks[!failed], function(task) request_of(task$model))
  kinds <- vapply(requests, function(request) code_text(request[c("formula", "options")]), "")
  tables <- list()
  for (same in split(names(requests), factor(kinds, unique(kinds)))) {
    first <- requests[[same[1]]]
    found <- tryCatch(
      python(
        "many",
        formula = first$formula,
        tables = lapply(requests[same], `[[`, "table"),
        priors = shared$priors,
        options = c(first$options, shared[c("n_jobs", "seed")]),
        keep_fits = shared$keep_fits,
        .aliases = tasks[[same[1]]]$model$aliases
      ),
      propreg_error = function(error) if (length(same) == length(tasks)) stop(error) else error
    )
    if (inherits(found, "error")) {
      caution(length(same), " fits failed and are not in the table. ", conditionMessage(found))
      result$errors[same] <- conditionMessage(found)
      next
    }
    for (name in names(found$fits)) {
      model <- c(tasks[[name]]$model, list(call = tasks[[name]]$call, priors = shared$priors))
      result$fits[[name]] <- as_fit(model, found$fits[[name]])
    }
    result$errors <- c(result$errors, found$errors)
    result$warnings <- c(result$warnings, found$warnings)
    tables <- c(tables, list(unpack_table(found$table)))
  }
  if (any(failed)) {
    caution(sum(failed), " fits failed and are not in the table. The first: ", result$errors[[1]])
  }
  if (!length(tables)) {
    refuse("All the fits failed. The first: ", result$errors[[1]])
  }
  table <- do.call(rbind, tables)
  table <- table[order(match(table$data, names(tasks))), ]
  keys <- sapply(names(tasks[[1]]$key), simplify = FALSE, function(name) {
    do.call(c, lapply(unname(tasks), function(task) task$key[[name]]))[match(table$data, names(tasks))]
  })
  columns <- c(keys, table[names(table) != "data"])
  names(columns) <- rev(make.unique(rev(names(columns))))
  structure(
    new_frame(columns),
    fits = result$fits[intersect(names(tasks), names(result$fits))],
    errors = result$errors,
    warnings = result$warnings
  )
}
