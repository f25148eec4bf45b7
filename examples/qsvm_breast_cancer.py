"""A quantum SVM on two principal components of the Wisconsin breast-cancer data, beside a classical one.

It follows the post "Introduction into Quantum Support Vector Machines": two qubits, the ZZ feature map of Havlicek et
al. (2019) twice over, and a kernel from 1,024 shots of the overlap circuit.
"""

from qtilt.baselines import RbfSVC
from qtilt.qnn import QSVC
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

data = load_breast_cancer()
labels = data.target_names[data.target]
x_train, x_test, y_train, y_test = train_test_split(
    data.data, labels, train_size=40, test_size=40, stratify=labels, random_state=0
)

models = {
    "QSVM, exact kernel": QSVC(feature_map="zz", reps=2),
    "QSVM, 1,024 shots on Aer": QSVC(feature_map="zz", reps=2, shots=1024),
    "RBF SVM": RbfSVC(),
}
for name, model in models.items():
    pipeline = make_pipeline(StandardScaler(), PCA(2), model).fit(x_train, y_train)
    print(f"{name:<26} test accuracy {pipeline.score(x_test, y_test):.3f}")
