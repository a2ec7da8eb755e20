# Fits the cases that make_fixtures.py sends as JSON, and prints R's numbers as JSON.
suppressMessages({ library(MASS); library(sandwich); library(fixest); library(statmod); library(jsonlite) })
invisible(Sys.setlocale("LC_COLLATE", "C"))
setFixest_notes(FALSE)
tight <- glm.control(epsilon = 1e-15, maxit = 200)

numbers <- function(case) {
  d <- read.csv(case$table)
  f <- as.formula(case$formula)
  m <- suppressWarnings(eval(parse(text = case$fit)))
  v <- eval(parse(text = case$vcov))
  freedom <- eval(parse(text = case$freedom))
  found <- list(
    names = I(names(coef(m))), coef = I(unname(coef(m))), vcov = matrix(v, nrow(v)), rows = nobs(m),
    p = I(unname(2 * pt(-abs(coef(m)) / sqrt(diag(v)), freedom))), deviance = deviance(m)
  )
  if (inherits(m, "fixest")) return(found)
  found <- c(found, log_likelihood = as.numeric(logLik(m)), aic = AIC(m), theta = m$theta)
  if (case$vcov != "vcov(m)") return(found)

  found$dispersion <- if (inherits(m, "glm")) summary(m)$dispersion else sigma(m)^2
  link <- predict(m, se.fit = TRUE)
  found$scores <- unname(cbind(link$fit, link$se.fit)[1:3, ])
  if (!inherits(m, "glm")) found$observation <- unname(predict(m, d[1:3, ], interval = "prediction", weights = 1)[, -1])
  test <- if (is.finite(freedom)) "F" else "Chisq"
  sequential <- suppressWarnings(anova(m, test = test))
  found$sequential <- I(na.omit(sequential[[ncol(sequential)]]))
  dropped <- suppressWarnings(drop1(m, test = test))
  found$dropped <- as.list(setNames(dropped[[if (inherits(m, "glm")) "Deviance" else "RSS"]], rownames(dropped))[-1])
  found
}

found <- lapply(fromJSON(readLines("stdin", warn = FALSE), simplifyVector = FALSE), numbers)
packages <- c("base", "MASS", "sandwich", "fixest", "statmod")
found$versions <- lapply(setNames(nm = packages), function(name) as.character(packageVersion(name)))
cat(toJSON(found, digits = I(11), auto_unbox = TRUE, na = "null"))
